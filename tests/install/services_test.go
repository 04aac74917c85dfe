package install

import (
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	installPage   = "docs/install.md"
	documentedURL = "hdfs://nn:8020/apps/env.tar.gz"
	runOnMount    = "yarnfs run --socket /run/yarnfs/control.sock"
)

// offer copies a package into a folder that the machine sees.
func (m *machine) offer(file string) (dir string) {
	dir = m.Dir()
	m.Command("cp", file, dir).Output()
	return dir
}

func (m *machine) install(r release) {
	m.t.Helper()
	m.root(`apt install "$1"/*.deb`, m.offer(r.deb(runtime.GOARCH))).Output()
}

func (m *machine) wantRemoved() {
	m.t.Helper()
	equal(m.t, "what is left", m.root(`findmnt -t fuse.yarnfs || true
		find /run/yarnfs /etc /usr/bin /usr/lib/systemd -name '*yarnfs*' ! -path /run/yarnfs -o -name control.sock`).Output(), "")
}

// loseProcesses kills the keeper, and then the keeper and its server, under a job that has yet to read.
func (m *machine) loseProcesses() {
	m.t.Helper()
	const mounts = "findmnt --noheadings --output ID,TARGET | grep yarnfs"
	before := m.root(mounts).Output()
	rig.Mentions(m.t, before, "/run/yarnfs/mnt-rw/") // the job's layer
	for _, kill := range []string{"kill -KILL $1", "kill -STOP $1; kill -KILL $2 $1"} {
		old := m.stats()
		m.root(kill, strconv.Itoa(old.KeeperPID), strconv.Itoa(old.ServerPID)).Output()
		m.root("stat --file-system /run/yarnfs/mnt").Output() // which the kernel never answers by itself
		rig.Eventually(m.t, "the unit's restart", func() bool {
			return m.property("yarnfs-mount", "MainPID") != strconv.Itoa(old.KeeperPID) && m.property("yarnfs-mount", "ActiveState") == "active"
		})
		equal(m.t, "the keeper", strconv.Itoa(m.stats().KeeperPID), m.property("yarnfs-mount", "MainPID"))
		equal(m.t, "stored descriptors", m.property("yarnfs-mount", "NFileDescriptorStore"), "3")
		equal(m.t, "the mounts", m.root(mounts).Output(), before)
	}
}

// TestMountFromPackage follows the mount from its install to its removal.
func TestMountFromPackage(t *testing.T) {
	t.Parallel()
	old, next := releases(t)
	r := rig.New(t)
	archive, network := environment(t, r), "own-network"
	if soak.On() {
		hdfs := hadooptest.New(t, hadooptest.Options{})
		rig.Check(t, hdfs.Mkdir("/apps", 0o777))
		r.Yarnfs("push", archive, hdfs.URL+"/apps/env.tar.gz").Output()
		archive, network = hdfs.URL+"/apps/env.tar.gz", "this-network"
	}
	m := bootMachine(t, r, network)
	// A layer cannot keep its changes on the machine's root, which is an overlay itself.
	m.root(`mkdir -p "$2"; mount --bind "$1" "$2"`, m.Dir(), "/var/lib/yarnfs/local").Output()

	commands := slices.Collect(strings.Lines(strings.NewReplacer(documentedURL, archive, "amd64", runtime.GOARCH).
		Replace(documented(t, installPage, "Installing", "sh"))))
	equal(t, "commands from the .deb to a job", len(commands), 3)
	downloads, output := m.offer(old.deb(runtime.GOARCH)), ""
	for _, command := range commands {
		user := rig.Nobody
		if strings.HasPrefix(command, "sudo ") {
			user = 0
		}
		output = m.as(user, `cd "$1"; `+command, downloads).Output()
	}
	equal(t, "the job's output", output, imported)

	equal(t, "systemd's findings", m.root("systemd-analyze verify /usr/lib/systemd/system/yarnfs-*.service 2>&1").Output(), "")
	rig.Mentions(t, m.root("MANWIDTH=200 man --warnings yarnfs-run 2>&1").Output(), "--archives", "DIR/* stands for each file")
	rig.Mentions(t, m.root("source /usr/share/bash-completion/completions/yarnfs; complete -p yarnfs").Output(), "__start_yarnfs")

	m.root("yarnfs cache evict --all").Output()
	job, keeper := m.startJob(runOnMount+" --visibility private", archive), m.property("yarnfs-mount", "MainPID")
	equal(t, "the first version", m.stats().Version, old.version)
	m.configure("<property><name>yarn.nodemanager.localizer.cache.target-size-mb</name><value>77</value></property>")
	m.install(next)
	rig.Eventually(t, "the new server", func() bool { return m.stats().Version == next.version })
	equal(t, "the target, from the edited file", m.stats().TargetBytes, 77<<20)

	m.configure("<property><name>yarnfs.server.hang-timeout</name><value>soon</value></property>")
	m.root("systemctl reload yarnfs-mount").Run().Want(1)
	m.root("sed -i /soon/d /etc/yarnfs/yarnfs-site.xml; kill -KILL $1", strconv.Itoa(m.stats().ServerPID)).Output()

	m.root("dpkg --remove yarnfs").Run().Want(1, "running jobs hold leases")
	equal(t, "the keeper", m.property("yarnfs-mount", "MainPID"), keeper)

	m.loseProcesses()

	stop := m.root("systemctl stop yarnfs-mount").Start()
	rig.Eventually(t, "the drain", func() bool { return m.stats().Draining })
	m.as(rig.Nobody, runOnMount+` --archives "$1" -- true`, archive).Run().Want(125, "draining")
	equal(t, "the stop waits", stop.Running(), true)
	job.finish()
	stop.Wait().Want(0)
	equal(t, "the unit's result", m.property("yarnfs-mount", "Result"), "success")
	equal(t, "stored descriptors", m.property("yarnfs-mount", "NFileDescriptorStore"), "0")

	// No restart follows a keeper that dies during a stop, so its server has to see the drain through.
	m.root("systemctl start yarnfs-mount; yarnfs cache evict --all").Output()
	job = m.startJob(runOnMount, archive)
	stop = m.root("systemctl stop yarnfs-mount").Start()
	rig.Eventually(t, "the drain", func() bool { return m.stats().Draining })
	m.root("kill -KILL $1", m.property("yarnfs-mount", "MainPID")).Output()
	stop.Wait()
	job.finish()
	rig.Eventually(t, "the mount's end", func() bool { return m.root("test -e /run/yarnfs/control.sock").Run().Status != 0 })
	equal(t, "stored descriptors", m.property("yarnfs-mount", "NFileDescriptorStore"), "0")

	m.root("systemctl start yarnfs-mount; dpkg --purge yarnfs").Output()
	m.wantRemoved()
}

// The scripts are those of the .deb, but rpm calls them in another order, and with other arguments.
func TestMountFromRPM(t *testing.T) {
	soak.Only(t)
	t.Parallel()
	rig.Need(t, "rpm")
	old, next := releases(t)
	r := rig.New(t)
	archive, m := environment(t, r), bootMachine(t, r, "own-network")
	const rpm = "rpm --dbpath /var/lib/rpm-test --nodeps " // its database does not know that /bin/sh is there
	m.root(rpm+`--install "$1"/*.rpm; systemctl enable --now yarnfs-mount`, m.offer(old.rpm(runtime.GOARCH))).Output()
	job, keeper := m.startJob(runOnMount, archive), m.property("yarnfs-mount", "MainPID")
	m.root(rpm+`--upgrade "$1"/*.rpm`, m.offer(next.rpm(runtime.GOARCH))).Output()
	rig.Eventually(t, "the new server", func() bool { return m.stats().Version == next.version })
	m.root(rpm+"--erase yarnfs").Run().Want(1, "running jobs hold leases")
	equal(t, "the keeper", m.property("yarnfs-mount", "MainPID"), keeper)
	job.finish()
	m.root(rpm + "--erase yarnfs").Output()
	m.wantRemoved()
}

func TestClusterFromPackage(t *testing.T) {
	t.Parallel()
	rig.Need(t, "openssl")
	old, next := releases(t)
	r := rig.New(t)
	archive, m := environment(t, r), bootMachine(t, r, "own-network")
	m.install(old)
	const heading = "A cluster's daemons"
	m.configure(documented(t, installPage, heading, "xml") + "<property><name>yarnfs.node.renew-interval</name><value>200ms</value></property>")
	m.root(documented(t, installPage, heading, "sh")).Output()
	client := "YARNFS_RM=127.0.0.1:8088 YARNFS_TOKEN=" + strings.TrimSpace(m.root("yarnfs token --conf /etc/yarnfs --user nobody").Output())
	awaitNode := func(text string) {
		t.Helper()
		rig.Eventually(t, "the node to say "+text, func() bool { return strings.Contains(m.root(client+" yarnfs nodes --json").Output(), text) })
	}

	awaitNode("RUNNING")

	// A second attempt at the container would hide that the first was killed.
	job := m.startJob(client+" yarnfs submit --visibility private", archive)
	before := map[string]string{}
	for _, unit := range []string{"mount", "nodemanager", "resourcemanager"} {
		before[unit] = m.property("yarnfs-"+unit, "MainPID")
	}
	m.install(next)
	for unit, pid := range before {
		equal(t, "the upgrade kept the process of the "+unit, m.property("yarnfs-"+unit, "MainPID") == pid, unit == "mount")
	}
	m.root("systemctl reload yarnfs-resourcemanager").Output()

	// Only the agent ends the leases that this stop waits for, so its restart must not wait for the stop.
	stop := m.root("systemctl stop yarnfs-mount").Start()
	awaitNode("the mount is draining")
	m.root("systemctl restart yarnfs-nodemanager").Output()
	job.finish()
	stop.Wait().Want(0)
	equal(t, "starts of the container", strings.Count(job.Stdout(), "waiting"), 1)
	equal(t, "the mount's state", m.property("yarnfs-mount", "ActiveState"), "inactive")
	awaitNode("the mount is down")
	equal(t, "mounts of the agent's own", m.root("findmnt -t fuse.yarnfs").Run().Stdout, "")
	m.root("systemctl start yarnfs-mount").Output()
	awaitNode("RUNNING")

	// With its agent gone nobody would end this lease, and the shutdown would wait for ever.
	m.as(rig.Nobody, client+` yarnfs submit --detach --archives "$1" -- sleep infinity`, archive).Output()
	rig.Eventually(t, "the lease", func() bool { return m.stats().Leases == 1 })
	m.root("systemctl --no-block exit").Run()
	m.boot.Wait().Want(0)
	rig.Mentions(t, m.Command("cat", filepath.Join(m.Root, "services.log")).Output(), "unmounting at once")
}
