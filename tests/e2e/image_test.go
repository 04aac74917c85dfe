package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// The root has no getent, no shell, no /etc and no home: only yarnfs, cat, and what a container's runtime adds.
func TestSmallImage(t *testing.T) {
	binary := rig.Binary(t)
	if soak.On() { // it takes minutes to compile everything a second time
		binary = rig.StaticBinary(t)
	}
	n := newNode(t)
	root := n.Dir()
	n.Bash(`mkdir proc dev data; mkdir -m 1777 tmp; install -D "$1" bin/yarnfs; cp "$2" data/a.tgz
		for file in /bin/cat $(ldd /bin/cat "$1" | grep -v : | grep -o '/[^ ]*'); do install -D "$file" ".$file"; done`,
		binary, packed(n.Rig, "a.tgz", twoFiles)).In(root).Output()
	inImage := func(args ...string) *rig.Command {
		const script = `mount --bind "$0" "$0"; mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; exec "$@"`
		return n.Command("unshare", "--mount", "--propagation", "private", "sh", "-ec", script, root).
			Args("env", "-u", "HOME", "-u", "TMPDIR", "chroot", root, "/bin/yarnfs").Args(args...)
	}
	url := n.url("a.tgz")
	inImage("push", "/data/a.tgz", url).Env("HADOOP_USER_NAME=root").Output()
	inImage("index", "-D", rig.AnyDiskWillDo, url+"#x", "--", "/bin/cat", "x/small").Env("HADOOP_USER_NAME=root").Output()
	wantLines(t, inImage("run", "-D", rig.AnyDiskWillDo, "--archives", url+"#x", "/bin/cat", "x/small").Output(), "hello")

	// A mount's namespace is its own here, so its job joins that.
	mount := inImage("mount", "/mnt", "--local-dirs", "/data", "--socket", "/tmp/control.sock", "-D", rig.AnyDiskWillDo).Start()
	mount.Await("msg=mounted")
	runAs := func(id string) string {
		return n.Command("nsenter", "--mount", "--root", "--wd", "--target", fmt.Sprint(mount.PID), "--setuid", id, "--setgid", id).
			Args("/bin/yarnfs", "run", "--socket", "/tmp/control.sock", "--visibility", "private", "--archives", url+"#x", "/bin/cat", "x/small").
			Env("TMPDIR=/tmp").Output()
	}
	wantLines(t, runAs("4242"), "hello")
	mount.Await("caller=4242 uid=4242")

	n.Bash(`mkdir etc; echo 'app:x:4243:4243::/:' >etc/passwd`).In(root).Output()
	wantLines(t, runAs("4243"), "hello")
	mount.Await("caller=app uid=4243")
	mount.Signal(syscall.SIGTERM)
	mount.Wait().Want(0)
}
