// Package source holds the code to the rules of docs/architecture.md and docs/contributing.md that no
// linter knows.
//
// It checks what each folder may import, also through other packages, and that no action hides in the
// initializer of an if statement.
package source

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

const (
	module     = "github.com/yarnfs/yarnfs/"
	repository = "../.."
)

// A pattern is a package, or with "/..." also those below it.
var (
	fuse     = []string{"github.com/hanwen/go-fuse/...", "fs", "mount/...", "!mount/control", "!mount/launch"}
	hdfs     = []string{"github.com/colinmarc/hdfs/...", "internal/remote/hdfs/..."}
	bolt     = []string{"go.etcd.io/bbolt/..."}
	formats  = []string{"internal/archive/...", "internal/startpack", "archive/...", "github.com/klauspost/compress/..."}
	theCache = []string{"cache/...", "!cache/resource", "!cache/cacheapi"}
	agent    = []string{"nmagent/..."}
	manager  = []string{"scheduler/...", "!scheduler/api"}
	backends = []string{"internal/remote/local", "internal/remote/backends"}
)

// layers says what the packages of each pattern must not link, even through others.
var layers = map[string][][]string{
	"cache/...":     {fuse, {"mount/...", "net/http"}, agent, manager, hdfs, backends},
	"fs":            {hdfs, bolt, formats, theCache, {"mount/..."}, agent, manager},
	"mount/...":     {formats, theCache, agent, manager},
	"nmagent/...":   {fuse, theCache, manager},
	"scheduler/...": {fuse, theCache, agent},
	"internal/...":  {fuse, theCache, agent, manager, {"mount/launch", "cache/cacheapi"}},

	// The public packages bring only leaves along.
	"cache/resource": {fuse, hdfs, bolt, formats, theCache, {"net/http", "internal/remote"}},
	"mount/control":  {fuse, hdfs, bolt, formats, theCache, {"internal/remote"}},
	"scheduler/api":  {fuse, hdfs, bolt, formats, theCache, manager, {"internal/remote"}},

	"internal/remote":          {hdfs, backends, formats},
	"mount/launch":             {fuse, hdfs, bolt},
	"cache/internal/catalog":   {bolt, {"cache/internal/...", "!cache/internal/record"}},
	"cache/internal/readahead": {bolt, {"cache/internal/...", "!cache/internal/chunks"}},
	"cache/internal/predict":   {bolt, formats, {"cache/internal/..."}},
	"scheduler/internal/core":  {bolt, hdfs, {"internal/httpd"}},
}

// withoutIO must not import these themselves. Through fmt, every package links os.
var (
	withoutIO = []string{"scheduler/internal/core", "cache/internal/catalog", "cache/internal/readahead", "cache/internal/chunks"}
	ioImports = []string{"os/...", "net/...", "syscall", "golang.org/x/sys/..."}
)

func matches(name string, patterns ...string) (matched bool) {
	for _, pattern := range patterns {
		pattern, exception := strings.CutPrefix(pattern, "!")
		top, below := strings.CutSuffix(pattern, "/...")
		if name == top || below && strings.HasPrefix(name, top+"/") {
			matched = !exception
		}
	}
	return matched
}

// imports maps each package of the binary to those that it imports.
type imports map[string][]string

func listImports(t *testing.T) imports {
	cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./cmd/yarnfs")
	cmd.Dir, cmd.Stderr = repository, os.Stderr
	listed, err := cmd.Output()
	check.OK(t, err)
	eachSource(t, func(name string) { _, _ = os.Stat(name) }) // go test repeats a test only if a file that it looked at has changed
	all := imports{}
	for line := range strings.Lines(strings.ReplaceAll(string(listed), module, "")) {
		names := strings.Fields(line)
		all[names[0]] = names[1:]
	}
	return all
}

func eachSource(t *testing.T, visit func(name string)) {
	check.OK(t, filepath.WalkDir(repository, func(name string, entry os.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && slices.Contains([]string{".git", "bin"}, entry.Name()):
			return filepath.SkipDir
		case filepath.Ext(name) == ".go":
			visit(name)
		}
		return err
	}))
}

// chain returns the shortest way from a package to another one that is forbidden, or "".
func (all imports) chain(from string, forbidden [][]string) string {
	ways := map[string]string{from: from}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		for _, next := range all[queue[0]] {
			if ways[next] != "" {
				continue
			}
			ways[next] = ways[queue[0]] + " -> " + next
			if slices.ContainsFunc(forbidden, func(patterns []string) bool { return matches(next, patterns...) }) {
				return ways[next]
			}
			queue = append(queue, next)
		}
	}
	return ""
}

func TestLayers(t *testing.T) {
	all := listImports(t)
	ours := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool {
		_, err := os.Stat(filepath.Join(repository, name)) // the standard library has an internal folder too
		return err != nil
	})
	for pattern, forbidden := range layers {
		members := slices.DeleteFunc(slices.Clone(ours), func(name string) bool { return !matches(name, pattern) })
		if len(members) == 0 {
			t.Errorf("the binary has no package %s", pattern)
		}
		for _, name := range members {
			if chain := all.chain(name, forbidden); chain != "" {
				t.Errorf("a layer is broken: %s", chain)
			}
		}
	}
	for _, name := range withoutIO {
		if len(all[name]) == 0 || slices.ContainsFunc(all[name], func(imported string) bool { return matches(imported, ioImports...) }) {
			t.Errorf("%s must do no I/O, and imports %v", name, all[name])
		}
	}
	for _, name := range ours {
		if matches(name, "internal/testing/...", "tests/...") {
			t.Errorf("the binary links the fixture %s", name)
		}
	}
}

func TestIndirectImportBreaksALayer(t *testing.T) {
	all := imports{"scheduler": {"cache/resource", "internal/files"}, "internal/files": {"mount/control", "cache"}}
	check.Equal(t, "the chain", all.chain("scheduler", layers["scheduler/..."]), "scheduler -> internal/files -> cache")
}
