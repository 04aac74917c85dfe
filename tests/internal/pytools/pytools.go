// Package pytools builds, with the real tools from PyPI, what Python jobs ship.
package pytools

import (
	"context"
	"crypto/sha256"
	_ "embed" // the script
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed build
var script string

// Build returns the folder with the files that the script `build` makes. They are kept in the user's
// cache directory.
func Build(ctx context.Context) (dir string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(cache, fmt.Sprintf("yarnfs-pytools-%.4x", sha256.Sum256([]byte(script))))
	if output, err := exec.CommandContext(ctx, "bash", "-c", script, "bash", dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the Python jobs' files: %w\n%s", err, output)
	}
	return dir, nil
}
