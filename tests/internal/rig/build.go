package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Version is what the binary under test calls itself.
const Version = "under-test"

var binDir string

// Main runs a package's tests and returns their status. Call it from TestMain.
func Main(m *testing.M) int {
	syscall.Umask(0o022) // visibility is inferred from modes
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) { // as under nohup: children would inherit that, but not a handler
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	var err error
	if binDir, err = openTempDir("", "yarnfs-bin-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(binDir)
	return m.Run()
}

// moduleRoot is the checkout.
var moduleRoot = sync.OnceValues(func() (string, error) {
	listed, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	return strings.TrimSpace(string(listed)), nil
})

// buildWith runs a script in the checkout, which must install yarnfs as $binary. It gets $race for go's
// flag, and keeps its work in bin/test, where the next package finds it up to date.
func buildWith(name, script string) (string, error) {
	if binDir == "" {
		return "", errors.New("TestMain must call rig.Main")
	}
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	binary, race, cgo := filepath.Join(binDir, name), "false", "0" // as it is shipped
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		race, cgo = "true", "1"
	}
	cmd := exec.Command("sh", "-ec", "mkdir -p bin/test; exec 9>bin/test/"+name+".lock; flock 9\n"+script)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED="+cgo, "race="+race, "binary="+binary)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return binary, noteSources(root)
}

var build = sync.OnceValues(func() (string, error) {
	return buildWith("yarnfs", `go build -buildvcs=false -race=$race -ldflags "-X main.version=`+Version+`" -o bin/test/race-$race ./cmd/yarnfs
		install bin/test/race-$race "$binary"`)
})

var buildStatic = sync.OnceValues(func() (string, error) {
	// With -trimpath, as `make package`, whose compiled packages it can then use.
	return buildWith("static", `CGO_ENABLED=0 go build -buildvcs=false -trimpath -ldflags "-X main.version=`+Version+`" -o bin/test/static ./cmd/yarnfs
		install bin/test/static "$binary"`)
})

// ExampleBinary returns a Go program from the folder examples.
func ExampleBinary(tb testing.TB, name string) string {
	tb.Helper()
	binary, err := buildWith(name, `go build -buildvcs=false -race=$race -o "$binary" ./examples/`+name)
	Check(tb, err)
	return binary
}

// StaticBinary returns yarnfs as it is shipped, for a root directory that has no libraries.
func StaticBinary(tb testing.TB) string {
	tb.Helper()
	binary, err := buildStatic()
	Check(tb, err)
	return binary
}

// ReleasedBinary returns the yarnfs of a commit, which is its version. It skips the test in a checkout
// without that history.
func ReleasedBinary(tb testing.TB, commit string) string {
	tb.Helper()
	if exec.Command("git", "cat-file", "-e", commit+"^{commit}").Run() != nil {
		tb.Skipf("this checkout lacks the commit %s; run git fetch --unshallow", commit)
	}
	binary, err := buildWith(commit, `built=$PWD/bin/test/`+commit+`-race-$race
		if ! [ -e "$built" ]; then
			source=$(mktemp -d)
			trap 'rm -rf "$source"' EXIT
			git archive `+commit+` | tar -x -C "$source"
			go build -C "$source" -buildvcs=false -race=$race -ldflags "-X main.version=`+commit+`" -o "$built" ./cmd/yarnfs
		fi
		# Another test may be running it, and install would replace it with a file that cannot run yet.
		[ -e "$binary" ] || install "$built" "$binary"`)
	Check(tb, err)
	return binary
}

// noteSources looks at each source of the binary. go test keys its cached results on the files that
// a test looks at, and would otherwise report an old pass for a binary that has changed.
func noteSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.Name() == ".git" && entry.IsDir():
			return filepath.SkipDir
		case slices.Contains([]string{".go", ".mod", ".html", ".css", ".svg"}, filepath.Ext(path)):
			_, _ = os.Stat(path)
		}
		return nil
	})
}

// Binary returns yarnfs, built once, with the race detector if the tests have it. Anyone may run it.
func Binary(tb testing.TB) string {
	tb.Helper()
	binary, err := build()
	Check(tb, err)
	return binary
}

// openTempDir makes a directory that every user can enter, and returns it as /proc will name it.
func openTempDir(parent, pattern string) (string, error) {
	dir, err := os.MkdirTemp(parent, pattern)
	if err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}
