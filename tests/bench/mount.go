package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/mount/control"
)

const (
	startTimeout = 30 * time.Second
	stopTimeout  = 30 * time.Second
)

// mountFlags keep a round from publishing a start pack for the next one.
var mountFlags = []string{"-D" + diskhealth.MaxUtilizationKey + "=100", "-Dyarnfs.pack.publish=false"}

// standingMount is a yarnfs mount with an empty cache that ends with its scope.
type standingMount struct {
	scope      *scope
	mountpoint string
	socket     string
	args       []string
	client     *control.Client
	process    *os.Process
	exited     chan struct{}
}

func (s *scope) startMount() (*standingMount, error) {
	return s.startMountAt(filepath.Join(s.dir, "socket"))
}

func (s *scope) startMountAt(socket string, flags ...string) (*standingMount, error) {
	m := &standingMount{scope: s, mountpoint: filepath.Join(s.dir, "mnt"), socket: socket, client: control.NewClient(socket)}
	localDir := filepath.Join(s.dir, "cache")
	if err := errors.Join(os.Mkdir(m.mountpoint, 0o755), os.MkdirAll(localDir, 0o755)); err != nil {
		return nil, err
	}
	m.args = slices.Concat([]string{"mount", m.mountpoint, "--local-dirs", localDir, "--socket", m.socket}, mountFlags, flags)
	if err := m.startKeeper(); err != nil {
		return nil, err
	}
	s.onRemove(m.stop)

	deadline := time.After(startTimeout)
	for {
		select {
		case <-m.exited:
			log, err := os.ReadFile(m.logPath())
			return nil, errors.Join(fmt.Errorf("yarnfs mount ended early:\n%s", log), err)
		case <-deadline:
			return nil, fmt.Errorf("yarnfs mount made no socket within %v", startTimeout)
		case <-time.After(10 * time.Millisecond):
			if _, err := os.Stat(m.socket); err == nil {
				return m, nil
			}
		}
	}
}

func (m *standingMount) logPath() string { return filepath.Join(m.scope.dir, "mount.log") }

// startKeeper logs to a file, since a server that outlives its keeper would hold a pipe open.
func (m *standingMount) startKeeper() error {
	log, err := os.OpenFile(m.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(m.scope.yarnfs, m.args...)
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	m.process, m.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log has the cause
		close(exited)
	}()
	return nil
}

func (m *standingMount) stop() error {
	// The first SIGTERM waits for leases, the second does not.
	for range 2 {
		_ = m.process.Signal(syscall.SIGTERM) // fails only if it has ended
		select {
		case <-m.exited:
			return nil
		case <-time.After(stopTimeout):
		}
	}
	return errors.Join(errors.New("yarnfs mount ignored SIGTERM"),
		m.process.Kill(), exec.Command("fusermount3", "-uz", m.mountpoint).Run())
}

// command is yarnfs run, without the job.
func (m *standingMount) command(flags []string) []string {
	return slices.Concat([]string{m.scope.yarnfs, "run", "--socket", m.socket}, flags, []string{"--"})
}

// run runs job with yarnfs run and returns its output.
func (m *standingMount) run(flags []string, job ...string) (string, error) {
	return m.scope.output(append(m.command(flags), job...)...)
}

// leadsThroughFUSE is false if a job's link bypasses the mount, as a complete resource's does.
func (m *standingMount) leadsThroughFUSE(flags []string, link string) (bool, error) {
	destination, err := m.run(flags, "realpath", link)
	if err != nil {
		return false, err
	}
	mountpoint, err := filepath.EvalSymlinks(m.mountpoint)
	return liesOnMount(destination, mountpoint), err
}

// liesOnMount is true of a path in the mount, or in a layer on it.
func liesOnMount(path, mountpoint string) bool {
	below, inLayer := strings.CutPrefix(path, mountpoint+"-rw/")
	layer, _, _ := strings.Cut(below, "/")
	return strings.HasPrefix(path, mountpoint+"/") || inLayer && strings.HasSuffix(layer, "-mount")
}

func (m *standingMount) stats() (control.Stats, error) { return m.client.Stats(m.scope.ctx) }

// awaitSecured returns when the mount has a secured resource.
func (m *standingMount) awaitSecured() error {
	const timeout = 5 * time.Minute
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		stats, err := m.stats()
		if err != nil || stats.SecuredResources > 0 {
			return err
		}
	}
	return fmt.Errorf("no resource was secured within %v", timeout)
}

// hold leases resources until the scope ends.
func (m *standingMount) hold(id string, req control.LeaseRequest) (control.Lease, error) {
	m.scope.onRemove(func() error {
		_, err := m.client.Release(context.Background(), id)
		return err
	})
	return m.client.Lease(m.scope.ctx, id, req)
}

func (m *standingMount) killServer(pid int) error { return syscall.Kill(pid, syscall.SIGKILL) }

func (m *standingMount) reload(int) error { return m.process.Signal(syscall.SIGHUP) }

// killKeeper has a new `yarnfs mount` adopt the server, and replace it.
func (m *standingMount) killKeeper(int) error {
	if err := m.process.Kill(); err != nil {
		return err
	}
	<-m.exited
	return m.startKeeper()
}

// replaceServer gives the server's pid to one of the three above, and returns when the next server answers.
func (m *standingMount) replaceServer(way func(server int) error) error {
	before, err := m.stats()
	if err != nil {
		return err
	}
	err = way(before.ServerPID)
	for deadline := time.Now().Add(startTimeout); err == nil; time.Sleep(time.Millisecond) {
		var now control.Stats
		if now, err = m.stats(); err == nil && now.ServerPID != before.ServerPID {
			return nil
		} else if time.Now().After(deadline) {
			return errors.New("the server was not replaced")
		}
	}
	return err
}

// peakMemory returns the server's largest resident set so far, in bytes.
func (m *standingMount) peakMemory() (float64, error) {
	stats, err := m.stats()
	if err != nil {
		return 0, err
	}
	server, err := procfs.NewProc(stats.ServerPID)
	if err != nil {
		return 0, err
	}
	status, err := server.NewStatus()
	return float64(status.VmHWM), err
}
