package rig

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a running command.
type Process struct {
	PID int

	command *Command
	stdin   io.WriteCloser
	// Files, unlike pipes, let a command end while a process that it left still holds them.
	stdout, stderr string
	exited         chan struct{}
	status         int
}

func (c *Command) launch() *Process {
	tb := c.rig.tb
	tb.Helper()
	capture := func() *os.File {
		f, err := os.CreateTemp(c.rig.Root, "output")
		Check(tb, err)
		return f
	}
	cmd, stdout, stderr := c.prepare(), capture(), capture()
	defer stdout.Close()
	defer stderr.Close()
	p := &Process{command: c, stdout: stdout.Name(), stderr: stderr.Name(), exited: make(chan struct{})}
	if c.terminal != nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = c.terminal, c.terminal, c.terminal
	} else {
		var err error
		p.stdin, err = cmd.StdinPipe()
		Check(tb, err)
		cmd.Stdout, cmd.Stderr = stdout, stderr
	}
	Check(tb, cmd.Start())
	p.PID = cmd.Process.Pid
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
		p.status = cmd.ProcessState.ExitCode()
		if p.status < 0 {
			p.status = -int(cmd.ProcessState.Sys().(syscall.WaitStatus).Signal())
		}
	}()
	return p
}

// StartOnTerminal is Start on a pseudo-terminal. Send types on it, and Stdout is all that it shows,
// some of which may arrive after the process has ended.
func (c *Command) StartOnTerminal() *Process {
	tb := c.rig.tb
	tb.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	Check(tb, err)
	tb.Cleanup(func() { _ = master.Close() })
	fd := int(master.Fd())
	Check(tb, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	Check(tb, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 120}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	Check(tb, err)
	c.terminal, err = os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|syscall.O_NOCTTY, 0)
	Check(tb, err)
	defer c.terminal.Close()
	p := c.Start()
	p.stdin = master
	screen, err := os.OpenFile(p.stdout, os.O_WRONLY, 0)
	Check(tb, err)
	go func() {
		defer screen.Close()
		_, _ = io.Copy(screen, master) // ends in EIO when the terminal's last user does
	}()
	return p
}

func contents(name string) string {
	data, _ := os.ReadFile(name)
	return string(data)
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return contents(p.stdout) }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return contents(p.stderr) }

// Running reports whether the process itself has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Send writes to the standard input.
func (p *Process) Send(text string) {
	p.command.rig.tb.Helper()
	_, err := io.WriteString(p.stdin, text)
	Check(p.command.rig.tb, err)
}

// Await waits until text appears on either output.
func (p *Process) Await(text string) {
	p.command.rig.tb.Helper()
	seen := func() bool { return strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text) }
	poll(Patience, func() bool { return seen() || !p.Running() && p.command.terminal == nil })
	if !seen() {
		p.command.rig.tb.Fatalf("no %q from %s", text, p.describe())
	}
}

func (p *Process) describe() string {
	return fmt.Sprintf("%.300q\nstdout: %s\nstderr: %s", p.command.args, clip(p.Stdout()), clip(p.Stderr()))
}

// Signal signals the process alone.
func (p *Process) Signal(sig syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(p.PID, sig)
	}
}

// Kill kills the process group, if its leader still runs.
func (p *Process) Kill() {
	if p.Running() {
		_ = syscall.Kill(-p.PID, syscall.SIGKILL)
		p.ends(exitGrace)
	}
}

func (p *Process) ends(limit time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	tb := p.command.rig.tb
	tb.Helper()
	if !p.ends(Patience) {
		p.Kill()
		tb.Fatalf("gave up waiting for %s", p.describe())
	}
	return Result{Status: p.status, Stdout: p.Stdout(), Stderr: p.Stderr(), tb: tb, args: p.command.args}
}

// Finish closes the standard input, and waits.
func (p *Process) Finish() Result {
	p.command.rig.tb.Helper()
	_ = p.stdin.Close()
	return p.Wait()
}
