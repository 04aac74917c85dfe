package submit

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/cluster/staging"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/resolve"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Settle gives the resources as a job's containers would ask for them, and so uploads the local ones.
func (s *Session) Settle(ctx context.Context, asked []resource.Resource, display Display) ([]resource.Resource, error) {
	// No application has this name, so the uploads stay as long as those of one that has ended.
	claimant := api.AppID("warm-" + strings.ToLower(rand.Text()))
	noLinks := func([]resource.Resource) error { return nil }
	staged, err := s.stage(ctx, claimant, asked, noLinks, display)
	return nodeapi.Bare(staged), err
}

// StagedCopiesOf returns a test for the copies that Settle or a job would make of a local path, or of the
// files that a glob such as DIR/* matches. Any other word has none.
func (s *Session) StagedCopiesOf(ctx context.Context, word string) (func(resource.Status) bool, error) {
	sums := map[string]bool{}
	for _, file := range s.localFiles(ctx, word) {
		// What cannot be read was not staged as it is now.
		if sum, err := staging.SumOf(ctx, s.files.As(s.who), file.URL); err == nil {
			sums[sum] = true
		}
	}
	return func(r resource.Status) bool { return sums[staging.SumIn(r.URL)] }, ctx.Err()
}

// localFiles leaves out the directories that a glob matches, since all below them would have to be read.
func (s *Session) localFiles(ctx context.Context, word string) []remote.File {
	r, err := resource.Parse(word, resource.File, "")
	if err != nil || !remote.IsLocal(r.URL) || strings.HasSuffix(word, "/") {
		return nil
	}
	if !strings.Contains(word, "/") { // as a glob it goes by the cached names, wherever those lie
		return []remote.File{{URL: r.URL}}
	}
	matches, _ := resolve.Glob(ctx, s.files.As(s.who), r.URL) // the word may still name cached resources
	return slices.DeleteFunc(matches, func(file remote.File) bool { return file.Mode.IsDir() && file.URL != remote.Join(r.URL) })
}
