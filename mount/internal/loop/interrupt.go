package loop

import (
	"os"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/background"
)

// Once the server has read a request, its caller waits for the answer beyond the reach of SIGKILL. The
// kernel sends one INTERRUPT, for the first signal of any kind, and says nothing of a later one. So a
// request stays marked, also for the next server, and its caller is looked at until it is answered.
//
// Only a caller that is being killed gets EINTR, which any other would take for a failed read. The
// fetch goes on, and the kernel refuses its late reply. Whoever else waits for the same pages finds
// them still unread, and sends a request of their own.

// killCheckInterval also passes before the first look, which spares the requests that do not wait.
const killCheckInterval = 100 * time.Millisecond

// markInterrupted finds the request in its slot: the kernel interrupts none that it has yet to hand out.
func (l *Loop) markInterrupted(unique uint64) {
	for i := range l.memory.Used.Load() {
		h, waiting := l.waiting(i)
		if waiting && h.Unique == unique {
			l.memory.Interrupted[i].Store(unique)
			background.Wake(l.interrupted)
			return
		}
	}
}

// waiting returns the header of the request in a slot. If the slot is reused meanwhile the copy may be
// torn, but then its request has been answered, and the kernel takes no second reply.
func (l *Loop) waiting(i uint32) (fuse.InHeader, bool) {
	h := *header(l.memory.Slots[i].Bytes())
	return h, h.Length != 0
}

// watchInterrupted sleeps while no request is marked.
func (l *Loop) watchInterrupted() {
	for range l.interrupted {
		for marked := true; marked; marked = l.releaseKilled() {
			time.Sleep(killCheckInterval)
		}
	}
}

// releaseKilled answers the marked requests of callers that are being killed. It reports whether any other is left.
func (l *Loop) releaseKilled() (left bool) {
	for i := range l.memory.Used.Load() {
		h, waiting := l.waiting(i)
		if !waiting || h.Unique != l.memory.Interrupted[i].Load() {
			continue
		}
		if !beingKilled(h.Pid) {
			left = true
			continue
		}
		l.send(errorReply(h.Unique, fuse.EINTR))
		l.memory.Interrupted[i].CompareAndSwap(h.Unique, 0)
	}
	return left
}

// pendingSignals matches the sets of a thread and of its process.
var pendingSignals = regexp.MustCompile(`(?m)^(?:SigPnd|ShdPnd):\s*([0-9a-f]+)$`)

// procIsOurs is false if /proc numbers processes by another pid namespace than ours.
var procIsOurs = sync.OnceValue(func() bool {
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
})

// beingKilled is false in any doubt. The kernel turns a signal that ends a process into a SIGKILL for each
// thread. It names the thread by the mount's pid namespace, and gives 0 for one outside that.
func beingKilled(thread uint32) bool {
	if thread == 0 || !procIsOurs() {
		return false
	}
	// Unlike stat, status waits for no lock that the caller may hold.
	status, _ := os.ReadFile("/proc/" + strconv.FormatUint(uint64(thread), 10) + "/status")
	for _, match := range pendingSignals.FindAllSubmatch(status, -1) {
		set, _ := strconv.ParseUint(string(match[1]), 16, 64)
		if set&(1<<(unix.SIGKILL-1)) != 0 {
			return true
		}
	}
	return false
}
