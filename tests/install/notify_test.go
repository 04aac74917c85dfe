package install

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// manager is systemd's end of $NOTIFY_SOCKET.
type manager struct {
	t    *testing.T
	conn *net.UnixConn
	env  []string
}

func newManager(t *testing.T, r *rig.Rig) *manager {
	t.Helper()
	path := filepath.Join(r.Dir(), "notify")
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
	rig.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	raw, err := conn.SyscallConn()
	rig.Check(t, err)
	rig.Check(t, raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PASSCRED, 1) }))
	rig.Check(t, err)
	return &manager{t, conn, []string{"NOTIFY_SOCKET=" + path, "WATCHDOG_USEC=2000000"}}
}

// await passes over other messages, and returns the first that has the state and comes from pid.
func (m *manager) await(pid int, state string) string {
	m.t.Helper()
	rig.Check(m.t, m.conn.SetReadDeadline(time.Now().Add(rig.Patience)))
	for text, extra := make([]byte, 4096), make([]byte, unix.CmsgSpace(unix.SizeofUcred)); ; {
		n, extraLength, _, _, err := m.conn.ReadMsgUnix(text, extra)
		if err != nil {
			m.t.Fatalf("no %s from %d: %v", state, pid, err)
		}
		messages, err := unix.ParseSocketControlMessage(extra[:extraLength])
		rig.Check(m.t, err)
		sender, err := unix.ParseUnixCredentials(&messages[0])
		rig.Check(m.t, err)
		if message := string(text[:n]); int(sender.Pid) == pid && strings.HasPrefix(message, state) {
			return message
		}
	}
}

func TestMountReportsItsState(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	systemd, site := newManager(t, r), r.File("yarnfs-site.xml", []byte("<configuration/>"))
	m := r.Mount(rig.MountOptions{Conf: filepath.Dir(site), Env: systemd.env})
	rig.Mentions(t, systemd.await(m.PID, "READY=1"), "STATUS=serving")
	first := m.Stats().ServerPID
	reload := func(properties string) string {
		rig.Check(t, os.WriteFile(site, []byte("<configuration>"+properties+"</configuration>"), 0o644))
		m.Signal(syscall.SIGHUP)
		systemd.await(m.PID, "RELOADING=1")
		return systemd.await(m.PID, "READY=1")
	}

	refusal := reload("<property><name>yarnfs.server.hang-timeout</name><value>1s</value></property>" +
		"<property><name>yarnfs.metrics.address</name><value>8043</value></property>")
	rig.Mentions(t, refusal[strings.LastIndex(refusal, "\n"):], "STATUS=the last reload was refused", "at least 3s", "host:port")
	equal(t, "the server after a refusal", m.Stats().ServerPID, first)
	rig.Mentions(t, reload(""), "STATUS=serving")
	second := m.Stats().ServerPID
	equal(t, "the server is new", second != first, true)

	// Either of the two keeps systemd from ending the mount.
	for stopped, other := range map[int]int{m.PID: second, second: m.PID} {
		rig.Check(t, syscall.Kill(stopped, syscall.SIGSTOP))
		t.Cleanup(func() { _ = syscall.Kill(stopped, syscall.SIGCONT) })
		for range 3 {
			systemd.await(other, "WATCHDOG=1")
		}
		rig.Check(t, syscall.Kill(stopped, syscall.SIGCONT))
	}

	m.Signal(syscall.SIGTERM)
	systemd.await(m.PID, "STOPPING=1")
	m.Wait().Want(0)
}

func TestStuckServerIsReplaced(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Mount(rig.MountOptions{Define: []string{"yarnfs.server.hang-timeout=3s", "yarnfs.metrics.address=127.0.0.1:0"}})
	job := m.Run("--fill", "none", "--archives", environment(t, r)+"#env").Hold()
	replaced := func(old int) func() bool { return func() bool { return m.Stats().ServerPID != old } }
	wantCounts := func(after string, reloads, restarts int) {
		t.Helper()
		page, stats := scrape(t, m, "/metrics", "").body, m.Stats()
		equal(t, "reloads and restarts after "+after, [2]int{stats.Reloads, stats.Restarts}, [2]int{reloads, restarts})
		for name, want := range map[string]int{"reloads": reloads, "restarts": restarts, "failures": restarts} {
			equal(t, "the metric of "+name+" after "+after, sample(t, page, "yarnfs_server_"+name+"_total"), strconv.Itoa(want))
		}
	}

	first := m.Stats().ServerPID
	m.Signal(syscall.SIGHUP)
	rig.Eventually(t, "the reload", replaced(first))
	wantCounts("a reload", 1, 0)
	rig.Mentions(t, m.Yarnfs("cache", "stats").Output(), "1 reload, 0 restarts")
	equal(t, "the log has a restart", strings.Contains(m.Log(), "is restarted"), false)

	rig.Check(t, syscall.Kill(m.Stats().ServerPID, syscall.SIGSTOP))
	job.Bash("cd env; sha256sum -c sums").Output()
	rig.Mentions(t, m.Log(), "the server is stuck", "SIGABRT")
	wantCounts("a hang", 1, 1)

	third := m.Stats().ServerPID
	rig.Check(t, syscall.Kill(third, syscall.SIGKILL))
	rig.Eventually(t, "the restart", replaced(third))
	wantCounts("a kill", 1, 2)
	rig.Mentions(t, m.Log(), "killed from outside, and is restarted")
}
