// Package pypi fetches the frameworks whose makers publish them on PyPI.
package pypi

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Install unpacks a package, without its dependencies, into the user's cache directory, once. It returns the folder.
func Install(ctx context.Context, name, version string) (dir string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(cache, "yarnfs-"+name+"-"+version)
	const install = `exec 9>"$1.lock" && flock 9 && [ -d "$1" ] && exit
		python3 -m venv --clear "$1.new" && "$1.new/bin/pip" install -q --no-deps --no-compile --target "$1.new/package" "$2" &&
		mv "$1.new/package" "$1" && rm -r "$1.new"`
	if output, err := exec.CommandContext(ctx, "bash", "-c", install, "bash", dir, name+"=="+version).CombinedOutput(); err != nil {
		return "", fmt.Errorf("install %s: %w\n%s", name, err, output)
	}
	return dir, nil
}
