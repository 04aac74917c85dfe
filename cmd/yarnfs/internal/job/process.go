package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/notfound"
)

// leftoverNotice is how long the job's last processes may run on before the user is told of them.
const leftoverNotice = 2 * time.Second

var (
	endingSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}
	otherSignals  = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH}
	// A terminal sends these to its whole foreground group, so the command has them already.
	terminalSignals = []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGWINCH}
)

type caughtSignals chan os.Signal

func catchSignals() caughtSignals {
	caught := make(caughtSignals, 16)
	for _, sig := range slices.Concat(endingSignals, otherSignals) {
		if !signal.Ignored(sig) { // as under nohup, which the command must inherit
			signal.Notify(caught, sig)
		}
	}
	return caught
}

// cancelOnEnd gives a context that one of endingSignals cancels. stopWatching ends the watch, and returns
// the signal that came, or 0. It may be called again.
func (caught caughtSignals) cancelOnEnd() (_ context.Context, stopWatching func() syscall.Signal) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan syscall.Signal, 1)
	go func() {
		defer close(result)
		for ctx.Err() == nil {
			select {
			case sig := <-caught:
				if slices.Contains(endingSignals, sig) {
					result <- sig.(syscall.Signal)
					cancel()
				}
			case <-ctx.Done():
			}
		}
	}()
	return ctx, sync.OnceValue(func() syscall.Signal {
		cancel()
		return <-result
	})
}

// process runs a command, and waits for all that it starts. The kernel does not tell the mount of
// open files, so a lease must last until the last process that could read under it is gone.
type process struct {
	signals caughtSignals
	notify  func(string)
	// unrelated is the keeper that we started, or 0. It and its session are no part of the job, though its
	// server becomes our child if it is killed.
	unrelated int
	// needsNamespace says why the command gets a mount namespace, and enters its directory there. If it is
	// nil, the directory has been entered.
	needsNamespace error

	pid    int // the command's; 0 once it has ended
	status int
}

func (p *process) run(at place, command []string) (int, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return ExitFailed, fmt.Errorf("become a subreaper: %w", err)
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	defer signal.Stop(exits)
	if status, err := p.start(at, command); err != nil {
		return status, err
	}
	var notice <-chan time.Time
	for {
		select {
		case sig := <-p.signals:
			p.forward(sig)
		case <-notice:
			p.notify(fmt.Sprintf("waiting for the processes that the command left running: pids %v", p.children()))
		case <-exits:
			if anyLeft := p.reap(); p.pid == 0 && (!anyLeft || p.onlyUnrelatedLeft() || len(p.children()) == 0) {
				return p.status, nil
			}
			if p.pid == 0 && notice == nil {
				notice = time.After(leftoverNotice)
			}
		}
	}
}

func (p *process) start(at place, command []string) (status int, err error) {
	if p.needsNamespace != nil {
		p.pid, err = startInNamespace(at, command, p.needsNamespace)
		return ExitFailed, err
	}
	return execute(command, func(program string, args []string) (err error) {
		p.pid, err = syscall.ForkExec(program, args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
		return err
	})
}

// execute finds the command as a shell would. If start fails, it gives the status to exit with.
func execute(command []string, start func(program string, args []string) error) (int, error) {
	program, err := exec.LookPath(command[0])
	if err == nil || errors.Is(err, exec.ErrDot) { // PATH may well name a link of the working directory
		err = start(program, command)
		if errors.Is(err, syscall.ENOEXEC) { // a script without #!, which a shell would run
			err = start("/bin/sh", slices.Concat([]string{"sh", program}, command[1:]))
		}
	}
	if err == nil {
		return 0, nil
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, exec.ErrNotFound) {
		return exitNotFound, fmt.Errorf("run %q: the command is not found: %s", command[0], notfound.Why(".", cmp.Or(program, command[0])))
	}
	return exitCannotExecute, fmt.Errorf("run %q: %w", command[0], err)
}

// reap collects the children that have ended, and reports whether any is left.
func (p *process) reap() bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil || pid == 0:
			return err == nil
		case pid == p.pid && status.Signaled():
			p.pid, p.status = 0, exitSignalBase+int(status.Signal())
		case pid == p.pid:
			p.pid, p.status = 0, status.ExitStatus()
		}
	}
}

// onlyUnrelatedLeft reads the kernel's lists of our children, which is cheaper than children's walk over
// every process. Those lists can miss a child only if one is reaped meanwhile, and only this goroutine reaps.
func (p *process) onlyUnrelatedLeft() bool {
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	var pids []string
	for _, list := range lists {
		text, err := os.ReadFile(list)
		if err != nil {
			return false
		}
		pids = append(pids, strings.Fields(string(text))...)
	}
	return slices.Equal(pids, []string{strconv.Itoa(p.unrelated)})
}

// children includes zombies, so that a process that forks and exits during the walk is not missed.
func (p *process) children() (pids []int) {
	all, _ := procfs.AllProcs()
	for _, proc := range all {
		if stat, err := proc.Stat(); err == nil && stat.PPID == os.Getpid() && (p.unrelated == 0 || stat.Session != p.unrelated) {
			pids = append(pids, proc.PID)
		}
	}
	return pids
}

func (p *process) forward(sig os.Signal) {
	if p.pid != 0 {
		if !slices.Contains(terminalSignals, sig) || !inForeground() {
			_ = syscall.Kill(p.pid, sig.(syscall.Signal))
		}
		return
	}
	if sig == syscall.SIGINT {
		sig = syscall.SIGTERM // a shell starts its background jobs with SIGINT ignored
	}
	for _, pid := range p.children() {
		_ = syscall.Kill(pid, sig.(syscall.Signal))
	}
}

func inForeground() bool {
	self, err := procfs.Self()
	if err != nil {
		return false
	}
	stat, err := self.Stat()
	return err == nil && stat.TPGID == stat.PGRP
}
