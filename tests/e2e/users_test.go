package e2e

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// Accounts that every distribution has. The service user is rig.Nobody.
const (
	ownerName, strangerName = "daemon", "bin"
	withServiceUser         = "yarnfs.service-users=yarn, nobody"
)

func ownerAndStranger(t *testing.T) (owner, stranger int) {
	t.Helper()
	a, err := account.Lookup(ownerName)
	rig.Check(t, err)
	b, err := account.Lookup(strangerName)
	rig.Check(t, err)
	return int(a.UID), int(b.UID)
}

func omits(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// putPrivate uploads a file that only one Hadoop user may read.
func (n *node) putPrivate(name, user string, content []byte) string {
	n.t.Helper()
	url := n.put(name, content)
	rig.Check(n.t, cluster.Chmod(n.remote(name), 0o600))
	rig.Check(n.t, cluster.Chown(n.remote(name), user, ""))
	return url
}

func (n *node) ownedFile(name string, uid, gid int, mode os.FileMode) string {
	n.t.Helper()
	file := n.File(name, []byte("words"))
	rig.Check(n.t, os.Chown(file, uid, gid))
	rig.Check(n.t, os.Chmod(file, mode))
	return file
}

// lease asks as a Unix user for a lease, and returns the path of its first resource.
func (n *node) lease(uid int, id string, req control.LeaseRequest, status int, parts ...string) string {
	n.t.Helper()
	body, err := json.Marshal(req)
	rig.Check(n.t, err)
	var granted control.Lease
	rig.Check(n.t, json.Unmarshal([]byte(n.ask(uid, "PUT", "leases/"+id, string(body), status, parts...)), &granted))
	if len(granted.Resources) == 0 {
		return ""
	}
	return granted.Resources[0].Path
}

func oneFile(url string) []resource.Resource {
	return []resource.Resource{{URL: url, Type: resource.File}}
}

func (n *node) wantOnlyReader(path string, reader int, others ...int) {
	n.t.Helper()
	wantLines(n.t, n.Command("cat", path).As(reader).Output(), "words")
	for _, uid := range others {
		n.Command("cat", path).As(uid).Run().Want(1, "Permission denied")
	}
}

func TestSourcesAreReadWithTheAskersRights(t *testing.T) {
	n := newNode(t)
	owner, stranger := ownerAndStranger(t)
	hidden := n.ownedFile("behind", 0, 0, 0o644)
	rig.Check(t, os.Chown(filepath.Dir(hidden), owner, 0))
	rig.Check(t, os.Chmod(filepath.Dir(hidden), 0o700))
	link := filepath.Join(n.Dir(), "link")
	rig.Check(t, os.Symlink(hidden, link))
	for _, url := range []string{
		n.putPrivate("remote", ownerName, []byte("words")),
		"file://" + n.ownedFile("own", owner, 0, 0o600), "file://" + n.ownedFile("group", 0, owner, 0o040),
		"file://" + hidden, "file://" + link,
	} {
		wantLines(t, n.lazily("--files", url+"#x", "--fill", "eager", "cat", "x").As(owner).Output(), "words")
		// The owner's complete copy is in the cache, and its timestamp and id are no keys to it.
		cached := n.mount.Resource(url)
		n.lazily("--files", url, "true").As(stranger).Run().Want(exitFailed, "denied")
		for _, visibility := range []resource.Visibility{resource.Private, resource.Public} {
			asked := resource.Resource{URL: url, Type: resource.File, Timestamp: cached.Timestamp, Visibility: visibility}
			n.lease(stranger, "b", control.LeaseRequest{Resources: []resource.Resource{asked}}, http.StatusUnprocessableEntity)
		}
		n.lease(stranger, "renewal", control.LeaseRequest{Renew: []uint64{cached.ID}}, http.StatusOK)
		equal(t, "leases on the owner's copy", n.mount.Resource(url).Leases, 0)
	}
	rig.Check(t, cluster.Chown(n.remote("remote"), "root", ""))
	n.lazily("--files", n.url("remote"), "true").As(owner).Run().Want(exitFailed, "denied")
}

func TestOnlyServiceUsersActForOthers(t *testing.T) {
	n := newNode(t, withServiceUser)
	owner, stranger := ownerAndStranger(t)
	secret := oneFile(n.putPrivate("secret", ownerName, []byte("words")))
	n.lazily("--files", secret[0].URL, "true").As(stranger).Env("HADOOP_USER_NAME="+ownerName).Run().Want(exitFailed, "yarnfs.service-users")
	n.lease(stranger, "a", control.LeaseRequest{Resources: secret, Reader: ownerName}, http.StatusForbidden)
	wantLines(t, n.lazily("--files", secret[0].URL, "cat", "secret").As(owner).Env("USER=root", "LOGNAME=root").Output(), "words")

	path := n.lease(rig.Nobody, "a", control.LeaseRequest{Resources: secret, User: ownerName}, http.StatusOK, "/usercache/"+ownerName+"/")
	n.wantOnlyReader(path, owner, stranger, rig.Nobody)
	n.lease(stranger, "a", control.LeaseRequest{}, http.StatusConflict)
	n.ask(stranger, "GET", "leases/a", "", http.StatusNotFound)
	n.ask(owner, "GET", "leases/a", "", http.StatusOK)
	n.ask(stranger, "DELETE", "leases/a", "", http.StatusForbidden)
	n.ask(owner, "DELETE", "leases/a", "", http.StatusForbidden)
	n.ask(rig.Nobody, "DELETE", "leases/a", "", http.StatusOK)

	// A job must not take the id that another user's container is about to need.
	n.lease(stranger, "container_1_0001_01_000002", control.LeaseRequest{}, http.StatusForbidden, "yarnfs.service-users")
	n.lease(rig.Nobody, "container_1_0001_01_000002", control.LeaseRequest{}, http.StatusOK)

	// A service user is not root.
	roots := oneFile("file://" + n.ownedFile("roots", 0, 0, 0o600))
	n.lease(rig.Nobody, "b", control.LeaseRequest{Resources: roots}, http.StatusUnprocessableEntity, "denied")
	n.lease(rig.Nobody, "b", control.LeaseRequest{Resources: roots, User: "root"}, http.StatusForbidden)
	n.lease(rig.Nobody, "b", control.LeaseRequest{Resources: roots, Reader: "0"}, http.StatusForbidden)
	n.lease(0, "b", control.LeaseRequest{Resources: roots, User: ownerName}, http.StatusUnprocessableEntity, "denied")

	private := fmt.Sprint("resources/", n.mount.Resource("secret").ID)
	n.ask(stranger, "GET", private, "", http.StatusNotFound)
	n.ask(stranger, "POST", private+"/verify", "", http.StatusNotFound)
	n.ask(stranger, "DELETE", private, "", http.StatusNotFound)
	n.ask(rig.Nobody, "DELETE", private, "", http.StatusOK)

	public := n.put("public", nil)
	cache := func(uid int, args ...string) rig.Result { return n.mount.Yarnfs("cache").Args(args...).As(uid).Run() }
	cache(owner, "warm", "--files", public+","+secret[0].URL).Want(0)
	cache(owner, "warm", "--files", public, "--visibility", "application", "--app", "app_1").Want(0)
	n.ask(stranger, "DELETE", "apps/app_1", "", http.StatusOK)
	cache(stranger, "evict", "--all").Want(0)
	cache(stranger, "evict", public).Want(1, "yarnfs.service-users")
	cache(stranger, "gc").Want(1, "yarnfs.service-users")
	equal(t, "resources after a stranger's tries", len(n.mount.List()), 3)
	cache(owner, "evict", "--all").Want(0)
	equal(t, "what the owner leaves", n.mount.Resource("").Visibility, resource.Public)
	cache(rig.Nobody, "evict", public).Want(0)
	cache(rig.Nobody, "gc").Want(0)
}

func TestHadoopUserAndAnotherReader(t *testing.T) {
	n := newNode(t, withServiceUser)
	owner, stranger := ownerAndStranger(t)
	req := control.LeaseRequest{Resources: oneFile(n.putPrivate("secret", "no-account", []byte("words"))), User: "no-account", Fill: resource.FillNone}
	agents := n.lease(rig.Nobody, "a", req, http.StatusOK, "/usercache/no-account/")
	n.wantOnlyReader(agents, rig.Nobody, owner, stranger)
	req.Reader = ownerName
	owners := n.lease(rig.Nobody, "b", req, http.StatusOK, "/usercache/no-account/")
	rig.Eventually(t, "the kernel to forget the first reader's folder", func() bool { return n.Command("cat", owners).As(owner).Run().Status == 0 })
	n.wantOnlyReader(owners, owner, rig.Nobody, stranger)
	n.wantOnlyReader(agents, rig.Nobody, owner)

	req.Fill = resource.FillEager
	onDisk := n.lease(rig.Nobody, "c", req, http.StatusOK, "-disk/")
	n.wantOnlyReader(onDisk, owner, rig.Nobody, stranger)
	req.User = ownerName // the reader's own name has no right to it
	n.lease(rig.Nobody, "d", req, http.StatusUnprocessableEntity, "denied")
}

func TestPrivateResourcesAreClosedToOthers(t *testing.T) {
	n := newNode(t, withServiceUser)
	owner, stranger := ownerAndStranger(t)
	url := n.putPrivate("secret.tar.gz", ownerName, read(t, packed(n.Rig, "a.tar.gz", "echo words >secret-member")))
	flags := []string{"--archives", url + "#x", "--app", "secret-app", "--fill", "eager"}
	job := n.mount.Run(flags...).As(owner).Hold()
	n.mount.Run(flags...).Args("--visibility", "application").As(owner).Hold()
	n.lazily("--files", n.putPrivate("secret-partial", ownerName, noise(1, 3*mib))).As(owner).Hold().Bash("head -c 1 secret-partial").Output()
	n.lazily("--files", n.put("shared", []byte("words")), "--app", "secret-app").As(owner).Hold()

	direct, err := os.Readlink(job.Path("x"))
	rig.Check(t, err)
	rig.Mentions(t, direct, "-disk/")
	n.wantOnlyReader(direct+"/secret-member", owner, stranger, rig.Nobody)
	for _, r := range n.mount.List() {
		if r.Type == resource.Archive {
			n.wantOnlyReader(r.Path+"/secret-member", owner, stranger, rig.Nobody)
			n.wantOnlyReader(r.DiskPath+"/secret-member", 0, owner, stranger, rig.Nobody)
			n.Bash(`chmod u+w "$1" || touch "$1/new"`, r.DiskPath).As(owner).Run().Want(1)
		}
	}

	// Of every file that root can find, the stranger can open none that is about the secrets.
	places := []string{n.mount.Point, n.mount.Point + "-rw", n.mount.LocalDirs[0]}
	all := strings.Fields(n.Command("find", places...).Args("-type", "f").Output())
	opened := n.Bash(`for f; do if head -c 1M "$f"; then echo "$f"; fi; done`, all...).As(stranger).Output()
	rig.Mentions(t, opened, "shared")
	omits(t, opened, "secret", "usercache")
	seen := n.Command("find", places...).As(stranger).Run().Stdout
	for _, command := range []string{"ls", "leases", "stats", "verify", "stat " + n.mount.Resource("shared").Path} {
		seen += n.mount.Yarnfs(strings.Fields("cache " + command + " --json")...).As(stranger).Output()
	}
	rig.Mentions(t, seen, n.url("shared"))
	omits(t, seen, "secret")
	omits(t, n.ask(stranger, "GET", "/metrics", "", http.StatusOK), "secret", ownerName)
	omits(t, n.mount.Yarnfs("cache", "stat", direct).As(stranger).Run().Want(1, "permission denied").Stdout, "dangling")
	for _, uid := range []int{owner, rig.Nobody} {
		rig.Mentions(t, n.mount.Yarnfs("cache", "ls").As(uid).Output(), url, "secret-app")
	}
}

func TestOutsideIndexesAreValidated(t *testing.T) {
	n := newNode(t, withServiceUser, "yarnfs.index.publish=false")
	archive := read(t, packed(n.Rig, "a.tar.gz", "echo hello >small; head -c 64K /dev/urandom >unread"))
	for name, c := range map[string]struct {
		owner   string
		mode    os.FileMode
		warning string
	}{
		"owner":    {"root", 0o644, ""},
		"service":  {"nobody", 0o644, ""},
		"stranger": {strangerName, 0o644, "belongs to " + strangerName},
		"group":    {"root", 0o664, "mode 0664"},
		"world":    {"root", 0o646, "mode 0646"},
		"replaced": {"root", 0o644, "stale"},
	} {
		name += ".tar.gz"
		who, err := account.Lookup(c.owner)
		rig.Check(t, err)
		remote, local, index := n.put(name, archive), n.File(name, archive), "."+name+".yarnfs-index"
		n.Bash(`yarnfs index "$1"; yarnfs index "$2"`, remote, local).Output()
		rig.Check(t, cluster.Chown(n.remote(index), c.owner, ""))
		rig.Check(t, cluster.Chmod(n.remote(index), c.mode))
		rig.Check(t, os.Chown(filepath.Join(filepath.Dir(local), index), int(who.UID), 0))
		rig.Check(t, os.Chmod(filepath.Join(filepath.Dir(local), index), c.mode))
		if c.warning == "stale" { // another file, though of the same bytes and time
			n.put(name, archive)
			n.Bash(`cp -p "$1" "$1.new"; mv "$1.new" "$1"`, local).Output()
		}
		result := n.lazily("--archives", remote+"#x,"+local+"#y", "cat", "x/small", "y/small").Run().Want(0)
		wantLines(t, result.Stdout, "hello hello")
		if c.warning == "" {
			equal(t, name+": standard error", result.Stderr, "")
		} else if strings.Count(result.Stderr, c.warning) != 2 || !strings.Contains(result.Stderr, index) {
			t.Errorf("%s: want two warnings of %q, have %s", name, c.warning, result.Stderr)
		}
	}
}

// letNewFilesBeRead gives a directory the default ACL u::rwx,u:UID:r--,g::---,m::r--,o::---.
func letNewFilesBeRead(t *testing.T, dir string, uid int) {
	t.Helper()
	type entry struct {
		Tag, Perm uint16
		ID        uint32
	}
	acl, err := binary.Append([]byte{2, 0, 0, 0}, binary.LittleEndian, []entry{{1, 7, 0}, {2, 4, uint32(uid)}, {4, 0, 0}, {16, 4, 0}, {32, 0, 0}})
	rig.Check(t, err)
	rig.Check(t, unix.Setxattr(dir, "system.posix_acl_default", acl, 0))
}

func TestIndexIsNoMoreReadableThanItsArchive(t *testing.T) {
	n := newNode(t)
	owner, stranger := ownerAndStranger(t)
	archive := packed(n.Rig, "a.tar.gz", "echo hello >small")
	dir := filepath.Dir(archive)
	index := filepath.Join(dir, ".a.tar.gz.yarnfs-index")
	wantClosed := func() {
		t.Helper()
		n.Command("cat", index).As(owner).Output()
		n.Command("cat", archive).As(stranger).Run().Want(1, "Permission denied")
		equal(t, "a stranger's read of the index", n.Command("cat", index).As(stranger).Run().Status, 1)
	}
	// The archive is closed only after it was indexed.
	n.Bash(`chown "$2" "$1" .; yarnfs index "$1"; chmod 600 "$1"; yarnfs index "$1"`, archive, ownerName).In(dir).Output()
	wantClosed()
	// Its owner cannot give the index the archive's group.
	n.Bash(`chgrp 4242 "$1"; chmod 640 "$1"`, archive).Output()
	n.Yarnfs("index", archive).As(owner).Output()
	wantLines(t, n.Command("stat", "-c", "%a", index).Output(), "600")
	// The directory opens new files to someone who cannot read the archive.
	letNewFilesBeRead(t, dir, stranger)
	n.Bash(`rm "$2"; yarnfs index "$1"`, archive, index).Output()
	wantClosed()

	url := n.putFile(archive)
	n.Yarnfs("index", url).Output()
	rig.Check(t, cluster.Chmod(n.remote("a.tar.gz"), 0o600))
	n.Yarnfs("index", url).Output()
	wantLines(t, n.listing(), ".a.tar.gz.yarnfs-index -rw------- a.tar.gz -rw-------")

	// A node that meets an index which has stayed open replaces it.
	rig.Check(t, cluster.Chmod(n.remote(".a.tar.gz.yarnfs-index"), 0o644))
	n.lazily("--archives", url, "true").Run().Want(0, "more readable")
	n.mount.Await("index published")
	wantLines(t, n.listing(), ".a.tar.gz.yarnfs-index -rw------- a.tar.gz -rw-------")
}
