package dev

import (
	"archive/zip"
	"bytes"
	"io"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestARepeatedJobReturnsToItsArchive(t *testing.T) {
	c := newCluster(t, rig.New, "--nodes", "3")
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	member, err := w.Create("data")
	rig.Check(t, err)
	_, err = io.CopyN(member, rand.NewChaCha8([32]byte{}), 4<<20)
	rig.Check(t, err)
	rig.Check(t, w.Close())
	archive := c.File("env.zip", zipped.Bytes())
	run := func() string { // a node's port may change with a restart, and its folder does not
		return c.submit("--fill", "eager", "--archives", archive+"#env").Script(`test -s env/data && echo "${LOCAL_DIRS%%/usercache/*}"`).Output()
	}
	home := run()
	if !filepath.IsAbs(home) {
		t.Fatalf("the job printed %q", home)
	}
	equal(t, "the second run's node", run(), home)

	// Now the resource manager knows only what the nodes report.
	c.stop()
	c.start("--nodes", "3")
	for range 2 {
		equal(t, "the node after a restart", run(), home)
	}
}
