package keeper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/pidlock"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

// While threads are in system calls, as the server's always are, Go's monitor wakes every 20 µs.
// This slack thins that out, and no timer of the server needs to be finer.
const timerSlack = time.Millisecond

// reapTimeout is how long a server that has ended may take to go, before it counts as stuck on a disk.
const reapTimeout = time.Second

var errStuck = errors.New("a thread of it still waits for a disk")

type ending int

const (
	endStopped  ending = iota // by a reload, or by a kill from outside
	endCrashed                // of its own making
	endFinished               // the mount has drained, or is gone
)

// serverProcess is a running server.
type serverProcess struct {
	generation *generation // nil if another keeper started it
	pid        int
	process    *os.Process
	ready      chan struct{}
	exited     chan struct{}

	// These may be read once exited is closed.
	wasReady bool
	ending   ending
	cause    error
}

func (p *serverProcess) signal(sig os.Signal) { _ = p.process.Signal(sig) } // it may have ended

// specFile is no pipe, so that the server can read all of it even if the keeper dies.
func (g *generation) specFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("yarnfs-spec", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	f := os.NewFile(uintptr(fd), "spec")
	if _, err := f.WriteAt(g.spec, 0); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (g *generation) start(held holdings, memory *handoff.Memory) (*serverProcess, error) {
	spec, err := g.specFile()
	if err != nil {
		return nil, err
	}
	defer spec.Close()
	status, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := g.command(context.Background())
	cmd.Stdin, cmd.Stderr, cmd.ExtraFiles = spec, os.Stderr, slices.Concat(cmd.ExtraFiles, held.files(), []*os.File{theirs})
	// In a group of its own, the server gets a terminal's signals only through the keeper.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	runtime.LockOSThread() // the server inherits the slack of this thread
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0, 0, 0)
	err = g.shield.without(cmd.Start)
	runtime.UnlockOSThread()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the server: %w", err), status.Close())
	}
	ready := make(chan struct{})
	p := &serverProcess{generation: g, pid: cmd.Process.Pid, process: cmd.Process, ready: ready, exited: make(chan struct{})}
	ended, end := context.WithCancel(context.Background())
	var state *os.ProcessState
	go func() {
		defer end()
		state = awaitExit(cmd)
	}()
	go func() {
		defer close(p.exited)
		p.wasReady, p.cause = g.readStatus(ended, status)
		if p.wasReady {
			close(ready)
		} else if p.cause != nil {
			p.signal(syscall.SIGKILL)
		}
		<-ended.Done()
		switch {
		case p.cause != nil:
			p.ending = endCrashed
		case state == nil:
			p.ending, p.cause = endingIn(held.memory, memory), errStuck
		default:
			p.ending, p.cause = endingOf(state, p.wasReady), errors.New(state.String())
		}
	}()
	return p, nil
}

// readStatus returns what a starting server says, and closes the pipe. One that ends without a word gives no failure.
func (g *generation) readStatus(ended context.Context, status *os.File) (ready bool, failure error) {
	defer status.Close()
	_ = status.SetReadDeadline(time.Now().Add(g.startTimeout))
	// A stuck server keeps its end open. What it has written can still be read meanwhile.
	defer context.AfterFunc(ended, func() { _ = status.SetReadDeadline(time.Now().Add(reapTimeout)) })()
	said, err := io.ReadAll(status)
	switch {
	case string(said) == handoff.ReadyWord:
		return true, nil
	case len(said) > 0:
		return false, errors.New(string(said))
	case err != nil && ended.Err() == nil:
		return false, fmt.Errorf("it was not ready within %v (%s)", g.startTimeout, handoff.StartTimeoutKey)
	}
	return false, nil
}

// awaitExit gives nil for a server that has ended, but for a thread on a disk that hangs. That one is
// reaped when the disk answers.
func awaitExit(cmd *exec.Cmd) *os.ProcessState {
	reaped := make(chan struct{})
	go func() {
		defer close(reaped)
		_ = cmd.Wait()
	}()
	for !pidlock.Ended(cmd.Process.Pid) {
		select {
		case <-reaped:
			return cmd.ProcessState
		case <-time.After(handoff.StuckCheckInterval):
		}
	}
	select {
	case <-reaped:
		return cmd.ProcessState
	case <-time.After(reapTimeout):
		return nil
	}
}

// endingIn is for a server whose exit status is unknown.
func endingIn(file *os.File, memory *handoff.Memory) ending {
	switch {
	case memory.Finished.Load() != 0:
		return endFinished
	case handoff.Crashed(file):
		return endCrashed
	}
	return endStopped
}

func endingOf(state *os.ProcessState, wasReady bool) ending {
	status := state.Sys().(syscall.WaitStatus)
	outside := []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, handoff.DrainSignal}
	switch {
	case status.Signaled() && slices.Contains(outside, status.Signal()), wasReady && status.ExitStatus() == 0:
		return endStopped
	case wasReady && status.ExitStatus() == handoff.ExitFinished:
		return endFinished
	}
	return endCrashed
}

// watchServer is for one that another keeper started. Only a parent learns an exit status, so the memory
// has to say how it ended.
func watchServer(pid int, file *os.File, memory *handoff.Memory) *serverProcess {
	process, _ := os.FindProcess(pid) // which cannot fail on Linux
	p := &serverProcess{pid: pid, process: process, ready: make(chan struct{}), exited: make(chan struct{}),
		wasReady: true, cause: errors.New("unknown, since an earlier keeper started this server")}
	close(p.ready)
	go func() {
		defer close(p.exited)
		handoff.Server.AwaitFree(file)
		p.ending = endingIn(file, memory)
	}()
	return p
}
