package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const smallEnvironment = `mkdir -p bin pkg/sub conf; echo 'echo ran' >bin/tool; echo old >conf/old; echo 'v = 1' >pkg/m.py
	echo 'v = 2' >pkg/sub/n.py; head -c 3M /dev/urandom >unread; ln -s conf/old link`

// listing describes all that a job can see of the directory x.
const listing = `cd x/; find . -type d -printf '%p %m %u\n' -o -printf '%p %y %m %u %s %l\n' | sort
	find . -type f -size -1M -o -type f -size -99k | sort | xargs -r md5sum`

func (n *node) layerMounts() []string {
	return slices.DeleteFunc(n.MountPoints(), func(point string) bool { return !strings.HasPrefix(point, n.mount.Point+"-rw/") })
}

// randomWrites is a script whose output says which of its steps have failed.
func randomWrites(seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 0))
	names := []string{"bin", "bin/tool", "pkg", "pkg/m.py", "pkg/sub", "pkg/sub/n.py", "conf", "conf/old", "link", "new", "new/f", "conf/new"}
	steps := []string{
		"echo more >>A", "echo anew >A", "chmod u+w A", "chmod -R u+w A", "chmod 755 A", "mkdir A", "rm -f A", "rm -rf A", "rmdir A",
		`perl -e 'rename shift, shift or die' A B`, "ln A B", "ln -s A B", "touch A", "truncate -s 2 A", "sed -i s/v/w/ A", "cp -p A B",
		"flock A true",
	}
	script := "cd x/\n"
	for i := range 120 {
		step := strings.NewReplacer("A", names[random.IntN(len(names))], "B", names[random.IntN(len(names))]).Replace(steps[random.IntN(len(steps))])
		script += fmt.Sprintf("{ %s; } 2>/dev/null || echo failed: %d\n", step, i)
	}
	return script + `cd "$OLDPWD"; ` + listing
}

func TestLayerTakesWritesAsYARNsTreeDoes(t *testing.T) {
	n := newNode(t)
	owner, _ := ownerAndStranger(t)
	archive := packed(n.Rig, "a.tar.gz", smallEnvironment)
	url := n.putFile(archive)
	asYARN := func(script string) string {
		dir := n.Dir()
		n.Bash(`mkdir x; tar -C x -xf "$1"; find x -type d -exec chmod 700 {} + -o -type f -exec chmod 500 {} +; chown -Rh "$2:$2" x`,
			archive, fmt.Sprint(owner)).In(dir).Output()
		return n.Bash(script).In(dir).As(owner).Output()
	}
	untouched := asYARN(listing)
	for _, fill := range []string{"none", "eager"} {
		run := func() *rig.Command {
			return n.mount.Run("--fill", fill, "--visibility", "private", "--archives", url+"#x").As(owner)
		}
		for _, seed := range some[uint64](3, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12) {
			equal(t, fmt.Sprint(fill, ", seed ", seed), run().Script(randomWrites(seed)).Output(), asYARN(randomWrites(seed)))
			equal(t, "the next job's tree", run().Script(listing).Output(), untouched)
		}
	}
	equal(t, "layers left", len(n.layerMounts()), 0)
	rig.Mentions(t, n.cache("verify"), "ok")
}

func TestChmodFetchesNothing(t *testing.T) {
	n := newNode(t)
	url := n.put("app.pex", noise(1, 3*mib))
	job := n.lazily("--visibility", "private", "--files", url).As(rig.Nobody).Hold()
	wantLines(t, job.Bash("chmod +x app.pex; chmod 750 app.pex; stat -Lc %a app.pex").Output(), "750")
	equal(t, "resident", n.mount.Resource("app.pex").ResidentBytes, 0)
}

func TestLayerBelongsToOneApplication(t *testing.T) {
	n := newNode(t, withServiceUser)
	url := n.putFile(packed(n.Rig, "a.zip", smallEnvironment))
	ask := func(id, app string, fill resource.Fill) string {
		return n.lease(rig.Nobody, id, control.LeaseRequest{User: "alice", Reader: "nobody", App: app, Fill: fill, Writable: true,
			Resources: []resource.Resource{{URL: url, Type: resource.Archive, Visibility: resource.Private}}}, http.StatusOK)
	}
	first := ask("first", "app_1", resource.FillNone)
	rig.Mentions(t, first, "/usercache/alice/filecache/10/a.zip")
	n.Bash(`head -c 5M /dev/zero >"$1/written"`, first).As(rig.Nobody).Output()
	other := ask("other", "app_2", resource.FillEager)
	n.Bash(`test ! -e "$1/written"`, other).Output()
	rig.Eventually(t, "the layer to be counted", func() bool { return n.mount.Stats().LayerBytes >= 5*mib })
	equal(t, "it is charged", n.mount.Stats().ChargedBytes >= 8*mib, true)
	n.ask(0, "GET", "/metrics", "", http.StatusOK, "\nyarnfs_layers 2\n", "\nyarnfs_secured_resources 1\n")

	n.ask(rig.Nobody, "DELETE", "leases/first", "", http.StatusOK)
	n.ask(rig.Nobody, "GET", "apps", "", http.StatusOK, `"id":"app_1","user":"alice","reader":65534,"leases":0,"last_lease":"first"`)
	equal(t, "a later container's path", ask("later", "app_1", resource.FillNone), first)
	n.ask(rig.Nobody, "DELETE", "apps/app_1", "", http.StatusOK)
	n.Bash(`test -s "$1/written"`, first).As(rig.Nobody).Output()
	n.ask(rig.Nobody, "DELETE", "leases/later", "", http.StatusOK)
	equal(t, "layers after one application", len(n.layerMounts()), 1)

	// An application between its containers holds nothing, so its layer goes with the resource.
	n.ask(rig.Nobody, "DELETE", "leases/other", "", http.StatusOK)
	n.cache("evict", "--all")
	n.cache("gc")
	equal(t, "layers after the eviction", len(n.layerMounts()), 0)
	equal(t, "charged", n.mount.Stats().ChargedBytes, 0)
	wantLines(t, n.Bash(`find "$1"-rw "$2"/yarnfs/{layers,trash} -mindepth 1`, n.mount.Point, n.mount.LocalDirs[0]).Output(), "")
}

func TestOneLeaseOfManyFilesTakesOneLayer(t *testing.T) {
	n := newNode(t)
	dir := n.Dir()
	n.Bash(`for i in {1..40}; do echo "echo $i" >"$i.jar"; done`).In(dir).Output()
	for _, fill := range []string{"none", "eager"} {
		job := n.mount.Run("--fill", fill, "--visibility", "private", "--libjars", dir+"/*").As(rig.Nobody).Hold()
		wantLines(t, job.Bash(`chmod u+w *.jar; sed -i --follow-symlinks s/7/seven/ 7.jar; ./7.jar; ./8.jar`).Output(), "seven 8")
		equal(t, "layers", len(n.layerMounts()), 1)
		job.Finish().Want(0)
	}
}

func TestPublicResourceIsWritableOnlyForTheNodeManagersUser(t *testing.T) {
	n := newNode(t, withServiceUser)
	owner, _ := ownerAndStranger(t)
	const write = `chmod u+w "$1/conf/old"; echo new >"$1/conf/old"; mkdir "$1/cache"`
	for i, before := range []string{"absent", "partial", "complete", "linked"} {
		url := n.putFile(packed(n.Rig, before+".zip", smallEnvironment))
		switch before {
		case "partial":
			n.lazily("--archives", url).As(owner).Hold()
		case "complete":
			n.cache("warm", "--archives", url)
		case "linked":
			job := n.mount.Run("--fill", "eager", "--archives", url+"#x").As(owner).Hold()
			defer func() { wantLines(t, job.Bash("cat x/conf/old").Output(), "old") }()
		}
		fetched := n.mount.Stats().SourceBytes
		req := control.LeaseRequest{User: "alice", Reader: "nobody", App: fmt.Sprint("app_", i), Fill: resource.FillNone, Writable: true,
			Resources: []resource.Resource{{URL: url, Type: resource.Archive, Visibility: resource.Public}}}
		n.Bash(write, n.lease(rig.Nobody, before, req, http.StatusOK)).As(rig.Nobody).Output()
		if before == "complete" {
			equal(t, "fetched for a copy that was there", n.mount.Stats().SourceBytes, fetched)
			n.Bash(write, n.mount.Resource("complete.zip").DiskPath).As(rig.Nobody).Run().Want(1, "Permission denied")
		}

		req.Reader = ownerName // as under LinuxContainerExecutor
		path := n.lease(rig.Nobody, before+"-other", req, http.StatusOK)
		wantLines(t, n.Bash(`cat "$1/conf/old"`, path).As(owner).Output(), "old")
		n.Bash(write, path).As(owner).Run().Want(1, "Read-only")
	}
}

const compile = `compile() { for m; do mkdir -p "x/$(dirname $m)/__pycache__"; echo code >"x/$(dirname $m)/__pycache__/$(basename $m)"; done; }; `

func wantBytecodeKept(t *testing.T, run func() *rig.Command) {
	t.Helper()
	const list = `cd x/; find . -path '*/__pycache__/*' -o -name added -o -name other | sort`
	run().Script(compile + `compile pkg/m.cpython-311.pyc pkg/m.f-1.py311.nbi added/k.cpython-311.pyc; touch x/pkg/other`).Output()
	wantLines(t, run().Script(list).Output(), "./pkg/__pycache__/m.cpython-311.pyc ./pkg/__pycache__/m.f-1.py311.nbi")
	// What is compiled from an edited source stays with its job, and so does an edit of kept bytecode.
	run().Script(compile + `chmod u+w x/pkg/sub/n.py; echo >>x/pkg/sub/n.py; echo more >>x/pkg/__pycache__/m.cpython-311.pyc
		compile pkg/sub/n.cpython-311.pyc pkg/m.cpython-312.pyc pkg/m.g-1.py311.nbi`).Output()
	// So does that of a module that came and went, and numba's where a package was replaced.
	run().Script(compile + `touch x/pkg/made.py; compile pkg/made.cpython-311.pyc; rm x/pkg/made.py`).Output()
	run().Script(compile + `rm -r x/pkg/sub; mkdir x/pkg/sub; compile pkg/m.h-1.py311.nbi`).Output()
	wantLines(t, run().Script(list+`; cat pkg/__pycache__/*311.pyc`).Output(),
		"./pkg/__pycache__/m.cpython-311.pyc ./pkg/__pycache__/m.cpython-312.pyc ./pkg/__pycache__/m.f-1.py311.nbi code")
}

func TestBytecodeIsKeptForTheSameUser(t *testing.T) {
	n := newNode(t)
	for _, fill := range []string{"none", "eager"} {
		url := n.putFile(packed(n.Rig, fill+".zip", smallEnvironment))
		wantBytecodeKept(t, func() *rig.Command {
			return n.mount.Run("--fill", fill, "--visibility", "private", "--archives", url+"#x").As(rig.Nobody)
		})
	}
	public := []resource.Resource{{URL: n.url("none.zip"), Type: resource.Archive, Visibility: resource.Public}}
	for i, user := range []string{"alice", "bob", "alice"} {
		path := n.lease(0, "lease", control.LeaseRequest{User: user, Reader: "root", Resources: public}, http.StatusOK)
		_, err := os.Stat(filepath.Join(path, "pkg/__pycache__/m.pyc"))
		equal(t, user+" finds bytecode", err == nil, i == 2)
		n.Bash(`mkdir -p "$1"; touch "$1/m.pyc"`, path+"/pkg/__pycache__").Output()
		n.ask(0, "DELETE", "leases/lease", "", http.StatusOK)
	}
	n.cache("evict", "--all")
	n.cache("gc")
	wantLines(t, n.Bash(`ls "$1"/yarnfs/layers`, n.mount.LocalDirs[0]).Output(), "")
}

func TestServerFollowsNoLinkAmongAJobsChanges(t *testing.T) {
	n := newNode(t)
	url := n.putFile(packed(n.Rig, "a.zip", smallEnvironment))
	job := n.mount.Run("--fill", "eager", "--visibility", "private", "--archives", url+"#x").As(rig.Nobody).Hold()
	job.Bash(`cd "$(readlink x)/../.."; mv 10 moved; ln -s "$1/filecache/none" 10`, n.mount.Point).Output()
	before := n.mount.Stats().Requests
	n.cache("gc")
	job.Finish().Want(0)
	equal(t, "the server's requests to itself", n.mount.Stats().Requests, before)
}

func TestWritesEvictNothingOfAnApplicationThatGoesOn(t *testing.T) {
	n := newNode(t, "yarn.nodemanager.localizer.cache.target-size-mb=4")
	n.lease(0, "first", control.LeaseRequest{App: "app", Fill: resource.FillEager, Resources: oneFile(n.put("wanted", noise(1, mib)))}, http.StatusOK)
	n.ask(0, "DELETE", "leases/first", "", http.StatusOK)
	n.cache("warm", "--files", n.put("unwanted", noise(2, mib)))
	n.lazily("--files", n.put("written", nil)).Hold().Bash("head -c 5M /dev/zero >written").Output()
	n.cache("gc")
	n.mount.Resource("/wanted")
	equal(t, "resources", n.mount.Stats().Resources, 2)
}

func TestLayerShowsARepairedFile(t *testing.T) {
	n := newNode(t)
	job := n.mount.Run("--fill", "eager", "--archives", n.putFile(packed(n.Rig, "a.zip", smallEnvironment))+"#x").Hold()
	job.Bash("cat x/conf/old; echo new >x/conf/new").Output()
	rig.Check(t, os.WriteFile(n.mount.Resource("a.zip").DiskPath+"/conf/old", []byte("bad\n"), 0))
	n.mount.Yarnfs("cache", "verify").Run()
	wantLines(t, job.Bash("cat x/conf/old x/conf/new").Output(), "old new")
}

func TestOrdinaryUserAsksForALayer(t *testing.T) {
	t.Parallel()
	r := rig.NewRootless(t)
	archive, cache := packed(r, "a.tar.gz", smallEnvironment), r.Dir()
	run := func(flags ...string) *rig.Command {
		return r.Yarnfs("run", "--local-dirs", cache, "--archives", archive+"#x", "--archives", archive+"#y/*").Args(flags...)
	}
	const write = `chmod u+w x/conf/old; echo new >>x/conf/old; rm x/link; mv x/bin x/sbin; cat conf/old; id -u; grep CapEff /proc/self/status`
	for _, fill := range []string{"none", "eager"} {
		run("--fill", fill).Script("touch x/new").Run().Want(1)
		wantLines(t, run("--fill", fill, "--writable").Script(write).Output(), "old new 65534 CapEff: 0000000000000000")
	}
	wantBytecodeKept(t, func() *rig.Command { return run("--writable") })
	run("--writable", "--", "no-such-command").Run().Want(127, "not found")
	run("--writable").Script("exit 7").Run().Want(7)
	equal(t, "left", strings.Join(r.Leftovers(), " "), "")
}

func TestCallerWhoWouldNotSeeALayerGetsTheMount(t *testing.T) {
	n := newNode(t)
	run := func(flags ...string) *rig.Command {
		return n.Command("unshare", "--mount", "--propagation", "private", "yarnfs", "run", "--socket", n.mount.Socket).
			Args("--files", n.File("data", []byte("words"))).Args(flags...).Args("--", "cat", "data").Env("HADOOP_CONF_DIR=" + cluster.ConfDir)
	}
	equal(t, "the output", run().Run().Want(0, "is read-only", "mount namespace").Stdout, "words")
	run("--writable").Run().Want(exitFailed, "mount namespace")
}

func TestMountWithoutLayersRefusesOnlyWhoInsists(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	// Overlayfs cannot keep its changes on another overlayfs.
	dir := r.Dir()
	r.Bash(`mkdir l u w m; mount -t overlay overlay -o lowerdir=l,upperdir=u,workdir=w m`).In(dir).Output()
	t.Cleanup(func() { r.Unmount(dir + "/m") })
	mount := r.Mount(rig.MountOptions{LocalDirs: []string{dir + "/m"}})
	file := r.File("data", []byte("words"))
	for _, fill := range []string{"none", "eager"} {
		run := func() *rig.Command {
			return mount.Run("--fill", fill, "--visibility", "private", "--files", file).As(rig.Nobody)
		}
		wantLines(t, run().Script("cat data; chmod +x data").Run().Want(1, "Read-only").Stdout, "words")
		run().Args("--writable", "--", "true").Run().Want(exitFailed, "no writable layer")
	}
	granted, err := mount.Client.Lease(mount.Context(), "container", control.LeaseRequest{Reader: "nobody", Writable: true, BestEffort: true,
		Resources: []resource.Resource{
			{URL: "file://" + file, Type: resource.File, Visibility: resource.Private},
			{URL: "file://" + file, Type: resource.File, Visibility: resource.Public},
		}})
	rig.Check(t, err)
	equal(t, "the private one's status", granted.Resources[0].Refusal.Status, http.StatusNotImplemented)
	equal(t, "the public one is served", granted.Resources[1].Refusal == nil, true)
	rig.Mentions(t, mount.Yarnfs("doctor").Run().Stdout, "takes no writable layer")
}
