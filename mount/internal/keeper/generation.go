package keeper

import (
	"bytes"
	"context"
	"encoding/json"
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

	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

const (
	checkTimeout = 10 * time.Second
	// While threads are in system calls, as the server's always are, Go's monitor wakes every 20 µs.
	// This slack thins that out, and no timer of the server needs to be finer.
	timerSlack = time.Millisecond
)

// generation is a binary and a configuration. The keeper holds both, so that a restart after a crash
// depends on no file that may have been changed since.
type generation struct {
	binary *os.File
	name   string
	spec   []byte
	// startTimeout bounds the time until a server is ready, during which all reads wait.
	startTimeout time.Duration
}

func (k *keeper) loadGeneration(binary string) (*generation, error) {
	conf, err := k.opts.LoadConfig()
	if err != nil {
		return nil, err
	}
	for _, w := range conf.Warnings() {
		k.log.Warn("configuration", "warning", w)
	}
	g := &generation{name: k.executable}
	if g.startTimeout, err = handoff.StartTimeout(conf); err != nil {
		return nil, err
	}
	g.spec, err = json.Marshal(handoff.Spec{
		Version: handoff.Version, MountPoint: k.opts.MountPoint, LocalDirs: k.opts.LocalDirs, Conf: conf, Log: k.opts.Log, Private: k.opts.Private,
	})
	if err != nil {
		return nil, err
	}
	g.binary, err = os.Open(binary)
	return g, err
}

func (g *generation) close() { _ = g.binary.Close() }

func (g *generation) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, fmt.Sprintf("/proc/self/fd/%d", handoff.BinaryFD), slices.Concat([]string{handoff.ServerCommand}, args)...)
	cmd.Args[0], cmd.Dir, cmd.Stdin, cmd.ExtraFiles = g.name, "/", bytes.NewReader(g.spec), []*os.File{g.binary}
	return cmd
}

// check asks the binary whether it could take this mount over.
func (g *generation) check() error {
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	cmd := g.command(ctx, "--"+handoff.CheckFlag)
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if err == nil && string(output) != handoff.ReadyWord {
		err = errors.New("it is no yarnfs server")
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %.500s", g.name, err, bytes.TrimSpace(output))
	}
	return nil
}

// serverProcess is a running server. Its other fields may be read once exited is closed.
type serverProcess struct {
	generation *generation
	pid        int
	process    *os.Process
	ready      chan struct{}
	exited     chan struct{}

	wasReady bool
	failure  error
	state    *os.ProcessState
}

func (g *generation) start(device, memory, socket *os.File) (*serverProcess, error) {
	status, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := g.command(context.Background())
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, append(cmd.ExtraFiles, device, memory, socket, theirs)
	// In a group of its own, the server gets a terminal's signals only through the keeper.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	ready := make(chan struct{})
	p := &serverProcess{generation: g, ready: ready, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the thread that started the process ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer status.Close()
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0, 0, 0) // for the server to inherit
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		_ = status.SetReadDeadline(time.Now().Add(g.startTimeout))
		if said, err := io.ReadAll(status); err != nil {
			p.failure = fmt.Errorf("it was not ready within %v (%s)", g.startTimeout, handoff.StartTimeoutKey)
			_ = cmd.Process.Kill()
		} else if string(said) == handoff.ReadyWord {
			p.wasReady = true
			close(ready)
		} else if len(said) > 0 {
			p.failure = errors.New(string(said))
		}
		_ = cmd.Wait()
		p.state = cmd.ProcessState
		close(p.exited)
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start the server: %w", err)
	}
	p.process, p.pid = cmd.Process, cmd.Process.Pid
	return p, nil
}

func (p *serverProcess) signal(sig os.Signal) { _ = p.process.Signal(sig) } // it may have ended

type ending int

const (
	endStopped  ending = iota // by a reload, or by a kill from outside
	endCrashed                // of its own making
	endFinished               // the mount has drained, or is gone
)

func (p *serverProcess) ending() ending {
	status := p.state.Sys().(syscall.WaitStatus)
	outside := []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, handoff.DrainSignal}
	switch {
	case p.failure != nil:
	case status.Signaled() && slices.Contains(outside, status.Signal()), p.wasReady && status.ExitStatus() == 0:
		return endStopped
	case p.wasReady && status.ExitStatus() == handoff.ExitFinished:
		return endFinished
	}
	return endCrashed
}
