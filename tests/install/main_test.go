// Package install tests what an operator installs: the packages, the units and the alert rules.
//
// The long form, with YARNFS_SOAK set, runs `make package` in a clone, so it tests the last commit, and
// reads from real HDFS. The short form wraps the same files and scripts with dpkg-deb, around the
// binary under test, and reads local files.
package install

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// checkout is the module's root, and scratch holds what is built once for all tests.
var checkout, scratch string

func TestMain(m *testing.M) {
	var err error
	if checkout, err = filepath.Abs("../.."); err != nil {
		panic(err)
	}
	if scratch, err = os.MkdirTemp("", "yarnfs-install-"); err != nil {
		panic(err)
	}
	os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin:"+filepath.Join(checkout, "bin", "tools"))
	status := rig.Main(m)
	os.RemoveAll(scratch)
	os.Exit(status)
}

// noteScripts looks at the files that only other programs read, since go test keys its cached results on that.
func noteScripts(t *testing.T) {
	t.Helper()
	for _, dir := range []string{"packaging", "tests/install/testdata"} {
		rig.Check(t, filepath.Walk(filepath.Join(checkout, dir), func(_ string, _ os.FileInfo, err error) error { return err }))
	}
}

// developer prepares a script with the caller's own environment, which a build needs and a rig lacks.
func developer(dir, script string, args ...string) *exec.Cmd {
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com", "MAKEFLAGS=")
	return cmd
}

// shell returns all that a script, which must succeed, has printed.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	output, err := developer(dir, script, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", script, args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, name))
	rig.Check(t, err)
	return string(text)
}

// documented returns the first block in a language below a heading of a page.
func documented(t *testing.T, page, heading, language string) string {
	t.Helper()
	block := regexp.MustCompile("(?s)# " + regexp.QuoteMeta(heading) + "\n.*?```" + language + "\n(.*?)```").FindStringSubmatch(read(t, page))
	if block == nil {
		t.Fatalf("%s has no %s block below %q", page, language, heading)
	}
	return block[1]
}

const (
	// imported is what the environment's stand-in for Python says to the documented job.
	imported = "python -c import numpy\n"
	// waitThenRead is a job that reads most of its environment only once the file $1 exists.
	waitThenRead = `echo waiting; until [ -e "$1" ]; do sleep 0.1; done; cd env && sha256sum --quiet -c sums && echo intact`
)

// environment returns an indexed tar.gz, which can thus be read lazily.
func environment(t *testing.T, r *rig.Rig) string {
	t.Helper()
	library := make([]byte, 8<<20)
	rand.Read(library)
	dir := filepath.Dir(r.File("library", library))
	archive := filepath.Join(r.Dir(), "env.tar.gz")
	r.Bash(`mkdir bin; printf '#!/bin/sh\necho python "$@"\n' >bin/python; chmod +x bin/python
		sha256sum library >sums; tar -czf "$1" bin sums library; yarnfs index "$1"`, archive).In(dir).Output()
	return archive
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
