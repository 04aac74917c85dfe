// Package loop reads the kernel's requests into the shared slots, and answers them from package fs.
package loop

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/fs"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

// maxIdleReaders wait for the kernel. Each answers its own request, which spares a hand-over between
// threads; one that takes the last idle place starts another first, so that a slow fetch holds up
// nobody else.
const maxIdleReaders = 4

// Loop serves one mount.
type Loop struct {
	device   int
	memory   *handoff.Memory
	protocol *protocol
	log      *slog.Logger
	replies  sync.Pool
	idle     atomic.Int32
	// interrupted wakes watchInterrupted.
	interrupted chan struct{}
	// Requests counts what this server has been asked.
	Requests atomic.Int64
	// Refused counts the requests that got EIO because they were in flight during two crashes.
	Refused atomic.Int64
	// Ended gets the reason why the device can no longer be read, or nil when the mount is gone.
	Ended chan error

	mu   sync.Mutex
	free []uint32 // a stack, so that few slots are ever touched
}

// Start answers INIT if nobody has, then what the last server left, and then serves.
func Start(device int, s *handoff.Memory, c fs.Cache, log *slog.Logger) (*Loop, error) {
	l := &Loop{device: device, memory: s, log: log, Ended: make(chan error, 1), interrupted: make(chan struct{}, 1)}
	l.replies.New = func() any { return new(newReplyBuffer()) }
	p, reply, err := newProtocol(c, s.Init[:s.InitLength])
	if err != nil {
		return nil, err
	}
	l.protocol = p
	if s.InitPending != 0 {
		l.send(reply)
		s.InitPending = 0
	}
	var left []uint32
	for n := range uint32(handoff.SlotCount) {
		i := handoff.SlotCount - 1 - n
		if i < s.Used.Load() && s.Slots[i].Length.Load() != 0 {
			left = append(left, i)
		} else {
			l.free = append(l.free, i)
		}
	}
	for _, i := range left {
		go l.run(i, true)
	}
	background.Wake(l.interrupted) // the last server may have left marks
	go l.watchInterrupted()
	l.addReader()
	return l, nil
}

// addReader does nothing when all slots are taken: the next request to end will read again.
func (l *Loop) addReader() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.free) == 0 {
		return
	}
	i := l.free[len(l.free)-1]
	l.free = l.free[:len(l.free)-1]
	l.memory.Used.Store(max(l.memory.Used.Load(), i+1))
	l.idle.Add(1)
	go l.run(i, false)
}

// run serves through one slot, which holds a request already if it is inherited.
func (l *Loop) run(i uint32, inherited bool) {
	s := &l.memory.Slots[i]
	if inherited && !l.serve(i) {
		return
	}
	// A kill during a page fault would fail the kernel's copy, and with it the request.
	clear(s.Bytes())
	_ = unix.Mlock(s.Bytes())
	for counted := !inherited; counted || l.joinIdle(i); counted = false {
		if err := l.receive(s); err != nil {
			l.end(err)
			return
		}
		if l.idle.Add(-1) == 0 {
			l.addReader()
		}
		if !l.serve(i) {
			return
		}
	}
}

// joinIdle counts a reader as waiting, or frees its slot if enough others are.
func (l *Loop) joinIdle(i uint32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.idle.Load() >= maxIdleReaders {
		l.free = append(l.free, i)
		return false
	}
	l.idle.Add(1)
	return true
}

func (l *Loop) receive(s *handoff.Slot) error {
	for {
		n, err := unix.Read(l.device, s.Bytes())
		switch {
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.ENOENT), errors.Is(err, unix.EAGAIN):
		case err == nil && n < inHeaderSize:
			return fmt.Errorf("a request of %d bytes", n)
		default:
			return err
		}
	}
}

func (l *Loop) end(err error) {
	if errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ECONNABORTED) {
		err = nil
	}
	select {
	case l.Ended <- err:
	default:
	}
}

// serve answers the request in a slot, and reports false if it is left there for the next server.
func (l *Loop) serve(i uint32) bool {
	l.Requests.Add(1)
	s := &l.memory.Slots[i]
	request := s.Bytes()[:s.Length.Load()]
	if unique, isInterrupt := interruptedBy(request); isInterrupt {
		l.markInterrupted(unique)
	} else if l.memory.Crashes[i] >= handoff.MaxCrashes && wantsReply(request) {
		h := header(request)
		l.log.Error("a request was in flight during two crashes, and gets EIO", "opcode", h.Opcode, "node", h.NodeId, "pid", h.Pid)
		l.Refused.Add(1)
		l.send(errorReply(h.Unique, fuse.EIO))
	} else {
		buffer := l.replies.Get().(*[]byte)
		defer l.replies.Put(buffer)
		reply, done := l.protocol.answer(request, *buffer)
		if !done {
			return false
		}
		l.send(reply)
	}
	l.memory.Crashes[i] = 0
	s.Length.Store(0)
	return true
}

func (l *Loop) send(reply []byte) {
	if reply == nil {
		return
	}
	// ENOENT: the request has been answered already, or the mount is gone.
	if _, err := unix.Write(l.device, reply); err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENODEV) {
		l.log.Error("the kernel refused a reply", "error", err)
	}
}
