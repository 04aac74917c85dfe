package job

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
	"github.com/yarnfs/yarnfs/internal/remote/viewfs"
)

// checkTargets fails if the user's mount tables lead a resource elsewhere than the mount's have. The mount may
// have been started with another configuration. Where the user has no table, the mount's holds.
func checkTargets(ctx context.Context, conf *hadoopconf.Config, leased []resource.Localized) error {
	if !viewfs.HasTables(conf) {
		return nil
	}
	sources, who, err := backends.NewWithSelf(conf, nil)
	if err != nil {
		return err
	}
	defer sources.Close()
	for _, r := range leased {
		got := cmp.Or(r.Target, r.URL)
		on, name, err := sources.As(who).Follow(ctx, r.URL)
		if err != nil {
			continue
		}
		want := on.URL(name)
		if want != got && want != r.URL && !mayBeSame(on, name, got) {
			return fmt.Errorf("%s leads to %s by your mount table, and to %s by the mount's; "+
				"give both the same configuration, or name the real URL", r.URL, want, got)
		}
	}
	return nil
}

// mayBeSame allows for a table's own folder, which has no real URL, and for the symlinks in a local path.
func mayBeSame(on remote.FS, name, got string) bool {
	if strings.HasPrefix(got, scheme.ViewFS.Name+":") {
		return true
	}
	if !on.Scheme.Local {
		return false
	}
	resolved, err := filepath.EvalSymlinks(name)
	return err != nil || on.URL(resolved) == got
}
