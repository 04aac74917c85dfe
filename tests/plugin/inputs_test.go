package plugin

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const minSize, fileSize = 64 << 10, 1 << 20

// noise is the same for the same seed, and cannot be compressed.
func noise(seed string, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data)
	return data
}

var unsafeInPath = regexp.MustCompile(`\W+`)

// put uploads into a folder of the test's own. Only alice may read what is not PUBLIC.
func (c *cluster) put(name, kind, visibility string, content []byte) hadooptest.YarnResource {
	c.t.Helper()
	remote := path.Join("/", unsafeInPath.ReplaceAllString(c.t.Name(), "_"), name)
	rig.Check(c.t, c.Put(remote, content))
	rig.Check(c.t, c.Chown(remote, "alice", ""))
	rig.Check(c.t, c.Chown(path.Dir(remote), "alice", ""))
	if visibility != "PUBLIC" {
		rig.Check(c.t, c.Chmod(remote, 0o600))
	}
	return hadooptest.YarnResource{URL: c.URL + remote, Link: name, Type: kind, Visibility: visibility}
}

// file uploads a file, and returns what digest must print for it.
func (c *cluster) file(name, visibility string, size int) (hadooptest.YarnResource, string) {
	c.t.Helper()
	content := noise(name, size)
	return c.put(name, "FILE", visibility, content), fmt.Sprintf("%x  %s\n", sha256.Sum256(content), name)
}

// pack makes an archive, of the format that its name says, and returns its path.
func (c *cluster) pack(name string) string {
	c.t.Helper()
	rig.Need(c.t, "tar", "zip")
	tree := c.rig.Dir()
	rig.Check(c.t, os.MkdirAll(filepath.Join(tree, "lib", "deep"), 0o755))
	for member, size := range map[string]int{"empty": 0, "small": 100, "lib/with space": 5000, "lib/deep/first": fileSize, "lib/deep/second": fileSize} {
		rig.Check(c.t, os.WriteFile(filepath.Join(tree, member), noise(member, size), 0o644))
	}
	archive, script := filepath.Join(c.rig.Dir(), name), `zip -qr "$1" .`
	if strings.Contains(name, ".tar") {
		script = `ln -s lib/deep/first link; tar -caf "$1" .`
	}
	c.rig.Bash(script, archive).In(tree).Output()
	return archive
}

func (c *cluster) archive(name, visibility string) hadooptest.YarnResource {
	c.t.Helper()
	content, err := os.ReadFile(c.pack(name))
	rig.Check(c.t, err)
	return c.put(name, "ARCHIVE", visibility, content)
}

// downloaded is the digest of YARN's own download of resources, of which one is an archive.
func (a *app) downloaded(resources ...hadooptest.YarnResource) string {
	a.t.Helper()
	k := a.start(1, optOut, digest, resources...)
	output := k.output()
	rig.Mentions(a.t, output, fmt.Sprintf("%x", sha256.Sum256(noise("lib/deep/second", fileSize))))
	k.want(output)
	return output
}

func links(resources ...hadooptest.YarnResource) (names []string) {
	for _, r := range resources {
		names = append(names, r.Link)
	}
	return names
}
