package rig

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
)

// AnyDiskWillDo keeps a fullish disk of the test machine from failing tests.
const AnyDiskWillDo = "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage=100"

// MountOptions describes a standing mount. The zero value has one fresh local dir.
type MountOptions struct {
	LocalDirs []string
	// Binary replaces the one under test, for the mount alone.
	Binary string
	// SocketPath replaces a fresh one.
	SocketPath string
	// Conf is for --conf. Define holds key=value pairs for -D, and Env NAME=value pairs.
	Conf        string
	Define, Env []string
}

// Mount is a standing `yarnfs mount`. Its Process is the keeper.
type Mount struct {
	*Process
	MountOptions
	Point, Socket string
	// Client speaks as root.
	Client *control.Client

	rig *Rig
}

// Mount starts a mount, and returns when it serves. It is stopped when the test ends.
func (r *Rig) Mount(opts MountOptions) *Mount {
	r.tb.Helper()
	if len(opts.LocalDirs) == 0 {
		opts.LocalDirs = []string{r.Dir()}
	}
	dir := r.Dir()
	m := &Mount{MountOptions: opts, Point: filepath.Join(dir, "mnt"), Socket: cmp.Or(opts.SocketPath, filepath.Join(dir, "control.sock")), rig: r}
	m.Client = control.NewClient(m.Socket)
	r.tb.Cleanup(m.finish)
	m.Start()
	return m
}

// Start starts a stopped mount again, with its MountOptions as they are now.
func (m *Mount) Start() {
	m.rig.tb.Helper()
	cmd := m.rig.Command(cmp.Or(m.Binary, Binary(m.rig.tb)), "mount", m.Point, "--socket", m.Socket, "--local-dirs", strings.Join(m.LocalDirs, ","), "-D", AnyDiskWillDo)
	if m.Conf != "" {
		cmd.Args("--conf", m.Conf)
	}
	for _, pair := range m.Define {
		cmd.Args("-D", pair)
	}
	m.Process = cmd.Env(m.Env...).launch()
	m.Await("msg=mounted")
}

// Stop drains the mount, which must exit with 0 once its leases have ended.
func (m *Mount) Stop() {
	m.rig.tb.Helper()
	m.Signal(syscall.SIGTERM)
	m.Wait().Want(0)
	m.Client.Close()
}

// Freeze stops a process of the mount, and returns when it has stopped.
func (m *Mount) Freeze(pid int) {
	m.rig.tb.Helper()
	Check(m.rig.tb, syscall.Kill(pid, syscall.SIGSTOP))
	Eventually(m.rig.tb, "the process to stop", func() bool { return allThreadsAre("T", pid) })
}

// KillAndAwait kills a process of the mount, and returns when it holds no descriptor any more.
func (m *Mount) KillAndAwait(pid int) {
	m.rig.tb.Helper()
	Check(m.rig.tb, syscall.Kill(pid, syscall.SIGKILL))
	Eventually(m.rig.tb, "the process to end", func() bool { return allThreadsAre("Z", pid) })
}

// Ended reports whether a process has ended, but for threads that wait for a frozen disk.
func Ended(pid int) bool { return allThreadsAre("ZD", pid) }

func allThreadsAre(states string, pid int) bool {
	threads, _ := procfs.AllThreads(pid)
	return !slices.ContainsFunc(threads, func(thread procfs.Proc) bool {
		stat, err := thread.Stat()
		return err == nil && !strings.Contains(states, stat.State)
	})
}

// KillBoth kills the keeper and the server, so that neither can replace the other. That leaves a stale mount.
func (m *Mount) KillBoth() {
	m.rig.tb.Helper()
	server := m.Stats().ServerPID
	m.Freeze(m.PID)
	m.KillAndAwait(server)
	m.Signal(syscall.SIGKILL)
	m.Wait()
}

// finish does not wait for leases. Only a keeper that was killed is excused for leaving its mounts.
func (m *Mount) finish() {
	m.Client.Close()
	if m.Process == nil {
		return
	}
	m.Signal(syscall.SIGTERM)
	m.Signal(syscall.SIGINT) // a second SIGTERM could merge with the first
	if !m.ends(Patience) {
		m.rig.tb.Error("the mount did not stop")
		m.Kill()
	}
	if !m.Running() && m.status < 0 {
		for _, point := range m.rig.MountPoints() {
			if point == m.Point || strings.HasPrefix(point, m.Point+"-rw/") || filepath.Base(point) == "yarnfs-ro" && slices.Contains(m.LocalDirs, filepath.Dir(point)) {
				m.rig.Unmount(point)
			}
		}
	}
	if m.rig.tb.Failed() {
		m.rig.tb.Logf("the mount's log:\n%s", clip(m.Log()))
	}
}

// Log returns what the keeper and its servers have logged since Start.
func (m *Mount) Log() string { return m.Stderr() }

// Yarnfs prepares a command that uses this mount and its Conf.
func (m *Mount) Yarnfs(args ...string) *Command {
	return m.rig.Yarnfs(args...).Env("YARNFS_SOCKET="+m.Socket, "HADOOP_CONF_DIR="+m.Conf)
}

// Run prepares a `yarnfs run` on this mount. Complete it with Script, Hold or Args.
func (m *Mount) Run(flags ...string) *Command {
	return m.Yarnfs("run", "--socket", m.Socket).Args(flags...)
}

// Context bounds one call of Client.
func (m *Mount) Context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	m.rig.tb.Cleanup(cancel)
	return ctx
}

// Stats returns the mount's totals.
func (m *Mount) Stats() control.Stats {
	m.rig.tb.Helper()
	stats, err := m.Client.Stats(m.Context())
	Check(m.rig.tb, err)
	return stats
}

// List returns every cached resource.
func (m *Mount) List() []resource.Status {
	m.rig.tb.Helper()
	all, err := m.Client.Resources(m.Context())
	Check(m.rig.tb, err)
	return all
}

// Resource returns the one cached resource whose URL ends in suffix.
func (m *Mount) Resource(suffix string) resource.Status {
	m.rig.tb.Helper()
	found := slices.DeleteFunc(m.List(), func(r resource.Status) bool { return !strings.HasSuffix(r.URL, suffix) })
	if len(found) != 1 {
		m.rig.tb.Fatalf("want one resource named %s, have %+v", suffix, found)
	}
	return found[0]
}

// AwaitComplete waits until that resource is whole on disk.
func (m *Mount) AwaitComplete(suffix string) {
	m.rig.tb.Helper()
	Eventually(m.rig.tb, suffix+" to be complete", func() bool { return m.Resource(suffix).State == resource.Complete })
}

// Serves reports whether a job's link leads into this mount or a layer on it, and not to a disk.
func (m *Mount) Serves(link string) bool {
	m.rig.tb.Helper()
	target, err := os.Readlink(link)
	Check(m.rig.tb, err)
	below, inLayer := strings.CutPrefix(target, m.Point+"-rw/")
	layer, _, _ := strings.Cut(below, "/")
	return strings.HasPrefix(target, m.Point+"/") || inLayer && strings.HasSuffix(layer, "-mount")
}
