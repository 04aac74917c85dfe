package faults

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// The waiter is this test binary, run as a job. It reads one page in a way that has the kernel send the
// request from the reading thread itself, and wait for it there.
const (
	waiterCommand = "waiter"
	waiterPage    = 4 * kib
)

func runWaiter(way, name string) error {
	flags := map[string]int{"mapped": unix.O_RDONLY, "direct": unix.O_DIRECT}[way]
	fd, err := unix.Open(name, flags, 0)
	if err != nil {
		return err
	}
	page, err := unix.Mmap(-1, 0, waiterPage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	if way == "direct" {
		_, err = unix.Read(fd, page)
	} else if page, err = unix.Mmap(fd, 0, waiterPage, unix.PROT_READ, unix.MAP_SHARED); err == nil {
		err = unix.Madvise(page, unix.MADV_RANDOM)
	}
	if err == nil && !bytes.Equal(page, contentOf(name)[:waiterPage]) {
		return errWrongBytes
	}
	return err
}

// waitingThread returns a thread of the process that waits for the mount, or 0.
func waitingThread(pid int, states string) (thread int) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, entry := range threads {
		dir := fmt.Sprintf("/proc/%d/task/%s/", pid, entry.Name())
		place, _ := os.ReadFile(dir + "wchan")
		stat, _ := os.ReadFile(dir + "stat")
		_, state, _ := strings.Cut(string(stat), ") ")
		if strings.HasPrefix(string(place), "request_wait_answer") && state != "" && strings.Contains(states, state[:1]) {
			_, _ = fmt.Sscan(entry.Name(), &thread)
		}
	}
	return thread
}

func TestKillEndsAJobWhoseReadWaits(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	rig.Check(t, err)
	n := newNode(t)
	conf := n.Dir()
	limitBandwidth := func(limit string) {
		site := "<configuration><property><name>" + strings.TrimSuffix(bandwidthKey, "=") + "</name><value>" + limit + "</value></property></configuration>"
		rig.Check(t, os.WriteFile(conf+"/yarn-site.xml", []byte(site), 0o644))
	}
	limitBandwidth("1")
	n.mount = n.Mount(rig.MountOptions{Conf: conf})
	name := freshName(mib)
	job := n.mount.Run("--fill", "none", "--files", n.File(name, contentOf(name))).Hold()
	var reads int64 // that the server has, answered or not
	start := func(way string, wrapper ...string) *rig.Process {
		words := slices.Concat(wrapper, []string{self, waiterCommand, way, job.Path(name)})
		return n.Command(words[0], words[1:]...).Env("GODEBUG=asyncpreemptoff=1").Start()
	}
	awaitRead := func() {
		t.Helper()
		reads++
		rig.Eventually(t, "a read to wait", func() bool { return n.mount.Stats().BlockedReads >= reads })
	}
	// signal sends one that the waiter handles, and so uses up its request's only INTERRUPT.
	signal := func(p *rig.Process) {
		t.Helper()
		var thread int
		rig.Eventually(t, "the reader to sleep", func() bool { // the server can have its request before that
			thread = waitingThread(p.PID, "S")
			return thread != 0
		})
		requests := n.mount.Stats().Requests
		rig.Check(t, unix.Tgkill(p.PID, thread, syscall.SIGURG))
		rig.Eventually(t, "the interrupt", func() bool { return waitingThread(p.PID, "D") != 0 && n.mount.Stats().Requests > requests })
	}
	kill := func(p *rig.Process, sig syscall.Signal) {
		t.Helper()
		p.Signal(sig)
		p.Wait().Want(-int(sig))
	}

	survivor := start("direct")
	awaitRead()
	signal(survivor)
	for _, way := range []string{"direct", "mapped"} {
		p := start(way)
		awaitRead()
		kill(p, syscall.SIGKILL)

		p = start(way)
		awaitRead()
		signal(p)
		kill(p, syscall.SIGKILL)
	}

	// unshare ends only when its child has.
	contained := start("direct", "unshare", "--pid", "--fork")
	awaitRead()
	for pid, command := range n.Processes() {
		if strings.HasPrefix(command, self+" "+waiterCommand) && pid != survivor.PID {
			rig.Check(t, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	contained.Wait()

	// The second waits for the page that the first has locked, and then asks for it again.
	first := start("mapped")
	awaitRead()
	signal(first)
	second := start("mapped")
	n.killServer(syscall.SIGKILL)
	kill(first, syscall.SIGKILL)
	rig.Eventually(t, "the second reader's own request", func() bool { return waitingThread(second.PID, "SD") != 0 })

	limitBandwidth("0")
	n.reload()
	survivor.Wait().Want(0)
	second.Wait().Want(0)
	equal(t, "what the job was told", job.Finish().Want(0).Stderr, "")
}
