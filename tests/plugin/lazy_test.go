package plugin

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func testSameBytes(c *cluster) {
	var resources []hadooptest.YarnResource
	for _, visibility := range []string{"PUBLIC", "PRIVATE", "APPLICATION"} {
		file, _ := c.file(visibility+".bin", visibility, fileSize)
		resources = append(resources, file, c.archive(visibility+".zip", visibility), c.archive(visibility+".tar.gz", visibility))
	}
	resources = append(resources, c.archive("plain.tar", "PUBLIC"))
	a := c.submit("alice", "default")
	want := a.downloaded(resources...)

	for node := 1; node <= len(c.Mounts); node++ {
		counted := c.count(node)
		k := a.start(node, nil, pause+digest, resources...).awaitPause()
		for _, r := range resources {
			got := k.mount.Resource(r.URL)
			// The first node makes the pass over a tar.gz, and publishes the index for the second.
			pass := node == 1 && strings.HasSuffix(r.URL, ".gz")
			if string(got.Visibility) != r.Visibility || got.Leases != 1 || got.ResidentBytes > 0 || got.Secured != pass {
				c.t.Errorf("before any read, node %d has %+v", node, got)
			}
			if pass {
				c.awaitIndex(r)
			}
		}
		k.resume().want(want, links(resources...)...)
		counted(counts{"LazyResources": int64(len(resources))})
		// Now the resources are complete, or nearly.
		a.start(node, nil, digest, resources...).want(want, links(resources...)...)
	}
}

func (c *cluster) awaitIndex(archive hadooptest.YarnResource) {
	c.t.Helper()
	c.await("the index of "+archive.Link, func() bool {
		return slices.ContainsFunc(strings.Split(c.Mounts[0].Log(), "\n"), func(line string) bool {
			return strings.Contains(line, "index published") && strings.Contains(line, archive.URL)
		})
	})
}

func testAwkwardNames(c *cluster) {
	spaced, _ := c.file("a b+c%20d#e?f&ü", "PRIVATE", fileSize)
	spaced.Link = "spaced"
	nested := c.archive("UPPER.ZIP", "PUBLIC")
	nested.Link = "in/a/folder"
	local := hadooptest.YarnResource{URL: "file://" + c.pack("local.tar"), Link: "local", Type: "ARCHIVE", Visibility: "PRIVATE"}
	resources := []hadooptest.YarnResource{spaced, nested, local}
	a := c.submit("alice", "default")
	want := a.downloaded(resources...)
	a.start(2, nil, digest, resources...).want(want, links(resources...)...)
}

func testPrivateResources(c *cluster) {
	secret, want := c.file("secret", "PRIVATE", fileSize)
	k := c.submit("alice", "default").start(1, nil, pause+digest, secret).awaitPause()
	if lease := k.lease(); lease.User != "alice" || lease.Reader != rig.Nobody || lease.App != k.app.id {
		c.t.Errorf("the lease is %+v", lease)
	}
	const stranger = 4242
	c.rig.Command("cat", k.mount.Resource(secret.URL).Path).As(stranger).Run().Want(1, "Permission denied")
	k.resume().want(want, secret.Link)

	// Bob's containers have the same Unix user, but alice's copy is not his.
	ending := c.submit("bob", "default").start(1, nil, digest, secret).wait()
	if ending.ExitCode == 0 {
		c.t.Errorf("bob's container ended with %+v", ending)
	}
	rig.Mentions(c.t, ending.Diagnostics, "Permission denied", "user=bob")
}

func testRelease(c *cluster) {
	file, want := c.file("file", "PUBLIC", fileSize)
	a, other := c.submit("alice", "default"), c.submit("alice", "default")
	done, failed, killed := a.start(1, nil, pause+digest, file), a.start(1, nil, pause+"exit 3", file), a.start(1, nil, pause, file)
	orphaned := other.start(1, nil, pause, file)
	running := []*container{done, failed, killed, orphaned}
	for _, k := range running {
		k.awaitPause()
	}
	for i, end := range []func(){
		func() { done.resume().want(want, file.Link) },
		func() {
			if ending := failed.resume().wait(); ending.ExitCode != 3 {
				c.t.Errorf("the failing container ended with %+v", ending)
			}
		},
		func() { rig.Check(c.t, c.master.Kill(a.id, killed.id)) },
		other.finish,
	} {
		for _, k := range running[i:] {
			k.lease()
		}
		grants := filepath.Join(c.NodeManagerDir(1), "local", "nmPrivate", running[i].app.id, running[i].id, "yarnfs.json")
		_, err := os.Stat(grants)
		rig.Check(c.t, err)
		end()
		running[i].awaitRelease()
		c.await("YARN to delete the grants", func() bool { _, err := os.Stat(grants); return errors.Is(err, fs.ErrNotExist) })
	}
}

func testKilledWhileLocalizing(c *cluster) {
	file, _ := c.file("file", "PUBLIC", fileSize)
	a := c.submit("alice", "default")
	thaw := c.freeze(1)
	k := a.start(1, nil, "true", file)
	c.awaitLogged(1, k.id+" transitioned from NEW to LOCALIZING")
	rig.Check(c.t, c.master.Kill(a.id, k.id))
	c.awaitLogged(1, k.id+" transitioned from KILLING to DONE")
	thaw()
	// The mount meets the requests about the dead container before this one's.
	c.probe(1).wantLazy(a)
	k.awaitRelease()
}

func testApplicationResources(c *cluster) {
	own, ownDigest := c.file("own", "APPLICATION", fileSize)
	kept, keptDigest := c.file("kept", "PRIVATE", fileSize)
	a, other := c.submit("alice", "default"), c.submit("alice", "default")
	other.start(1, nil, digest, own).want(ownDigest, own.Link)
	for node := 1; node <= 2; node++ {
		a.start(node, nil, digest, own, kept).want(ownDigest+keptDigest, own.Link, kept.Link).awaitRelease()
		first := a.resources(node)
		a.start(node, nil, digest, own).want(ownDigest, own.Link).awaitRelease()
		if second := a.resources(node); len(first) != 1 || !slices.Equal(first, second) {
			c.t.Errorf("on node %d the application had the resources %v, and then %v", node, first, second)
		}
	}
	a.finish()
	for node := 1; node <= 2; node++ {
		a.awaitNoResources(node)
		c.Mounts[node-1].Resource(kept.URL)
	}
	if len(other.resources(1)) != 1 {
		c.t.Error("another application has lost its resource")
	}
}

func testDebugListing(c *cluster) {
	archive := c.archive("env.zip", "PUBLIC")
	a := c.submit("alice", "default")
	rig.Mentions(c.t, a.start(1, optOut, "true", archive).want("").log("directory.info"), "env.zip/lib/deep/first")

	k := a.start(1, nil, "true", archive).want("", archive.Link)
	if listing := k.log("directory.info"); strings.Contains(listing, "env.zip/") {
		c.t.Errorf("the listing has walked the archive:\n%s", listing)
	}
	if got := k.mount.Resource(archive.URL); got.ResidentBytes != 0 {
		c.t.Errorf("a container that reads nothing left %+v", got)
	}
}

func testFailedRead(c *cluster) {
	file, _ := c.file("doomed", "PRIVATE", fileSize)
	k := c.submit("alice", "default").start(2, nil, pause+"cat doomed", file).awaitPause()
	rig.Check(c.t, c.Remove(strings.TrimPrefix(file.URL, c.URL)))
	if ending := k.resume().wait(); ending.ExitCode != 1 {
		c.t.Errorf("the container ended with %+v", ending)
	}
	rig.Mentions(c.t, k.log("stderr"), "Input/output error")
	k.awaitRelease()
	rig.Mentions(c.t, k.log("yarnfs.log"), file.URL, "deleted")
	rig.Mentions(c.t, c.page(c.NodeManagerURL(2)+"/ws/v1/node/containerlogs/"+k.id+"/yarnfs.log"), file.URL)
}

func testBadArchive(c *cluster) {
	whole, err := os.ReadFile(c.pack("whole.tar.gz"))
	rig.Check(c.t, err)
	cut := c.put("cut.tar.gz", "ARCHIVE", "PUBLIC", whole[:len(whole)/2])
	good, _ := c.file("good", "PUBLIC", fileSize)
	a := c.submit("alice", "default")
	for _, env := range []map[string]string{optOut, nil} {
		ending := a.start(1, env, "true", cut, good).wait()
		if ending.ExitCode != exitNotLocalized {
			c.t.Errorf("with %v the container ended with %+v", env, ending)
		}
		rig.Mentions(c.t, ending.Diagnostics, "Download and unpack failed")
	}
}
