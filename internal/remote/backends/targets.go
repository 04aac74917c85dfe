package backends

import (
	"context"
	"net/url"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs"
)

// Target returns the URL that u really stands for, which is u itself if no mount table applies. A folder of a
// table stands for its place under the fallback link, or else for itself. Tables that lie in a file are read
// with this process's login. Give the result to HDFS or Local, since Open would apply the tables again.
func (s *Set) Target(u *url.URL) (*url.URL, error) {
	self, err := remote.Self()
	if err != nil {
		return nil, err
	}
	return s.views.Target(context.Background(), u, self)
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

func (s *Set) reach(ctx context.Context, urls []string) ([]string, error) {
	self, err := remote.Self()
	if err != nil {
		return nil, err
	}
	return s.views.Reach(ctx, urls, self)
}
