package diskhealth

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// walkKey has a NodeManager of Hadoop 3.5 walk its local and log dirs, and fail each that holds a folder which
// it cannot write, or a file which it cannot read.
const walkKey = KeyPrefix + "working-dir-content-accessibility-validation.enabled"

// CheckCacheDirs refuses a place for the cache that would cost the NodeManager its disk.
func CheckCacheDirs(conf *hadoopconf.Config, cacheDirs []string) error {
	r := conf.Reader()
	if !r.Bool(walkKey, false) {
		return r.Err()
	}
	for _, theirs := range slices.Concat(conf.Strings("yarn.nodemanager.local-dirs"), conf.Strings("yarn.nodemanager.log-dirs")) {
		theirs = filepath.Clean(strings.TrimPrefix(theirs, "file:"))
		for _, ours := range cacheDirs {
			if strings.HasPrefix(resolved(ours)+"/", resolved(theirs)+"/") {
				return fmt.Errorf("with %s, the NodeManager would drop its dir %s for the cache that is in it; "+
					"give --local-dirs that lie beside the NodeManager's", walkKey, theirs)
			}
		}
	}
	return nil
}

// resolved follows the symlinks in a path, whose last folders may not have been made yet.
func resolved(dir string) string {
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		return target
	}
	if parent := filepath.Dir(dir); parent != dir {
		return filepath.Join(resolved(parent), filepath.Base(dir))
	}
	return dir
}
