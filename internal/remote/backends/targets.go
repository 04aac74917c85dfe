package backends

import (
	"context"
	"net/url"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
)

// OwnFolderOfTable is all that DescribeSetup says of a folder that has no cluster behind it.
const OwnFolderOfTable = "a mount table"

// DescribeSetup lists, in words for an operator, how the way to a URL differs from that on a plain HDFS.
func (s *Set) DescribeSetup(ctx context.Context, location string, who remote.Identity) ([]string, error) {
	u, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	target, err := s.views.Target(ctx, u, who)
	if err != nil {
		return nil, err
	}
	if target == nil {
		return []string{OwnFolderOfTable}, nil
	}
	var facts []string
	if target != u {
		facts = append(facts, "a mount table that leads to "+target.String())
	}
	if target.Scheme != scheme.HDFS.Name {
		return facts, nil
	}
	more, err := s.HDFS.DescribeSetup(ctx, target, who)
	return append(facts, more...), err
}

// Delegate is that of HDFS, for the clusters that the URLs really lie on.
func (s *Set) Delegate(ctx context.Context, urls []string) (*hdfs.Delegation, error) {
	reached, err := s.reach(ctx, urls)
	if err != nil {
		return nil, err
	}
	return s.HDFS.Delegate(ctx, reached)
}

// GetTokens is that of HDFS, for the clusters that the URLs really lie on. For the root of a view those are all
// that it links to, as in Hadoop.
func (s *Set) GetTokens(ctx context.Context, urls []string, renewer string) ([]byte, error) {
	reached, err := s.reach(ctx, urls)
	if err != nil {
		return nil, err
	}
	return s.HDFS.GetTokens(ctx, reached, renewer)
}

// reach lists the URLs that need a token. Without Kerberos none does, so no mount table is read.
func (s *Set) reach(ctx context.Context, urls []string) ([]string, error) {
	if !s.HDFS.IssuesTokens() {
		return nil, nil
	}
	self, err := remote.Self()
	if err != nil {
		return nil, err
	}
	return s.views.Reach(ctx, urls, self)
}
