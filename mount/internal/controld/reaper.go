package controld

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/unixsock"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/mount/control"
)

const (
	reapInterval = time.Second
	// recheckDelay separates two looks for a lease's processes. One alone could miss a process that
	// forks and exits while /proc is being walked, or that is in the middle of an exec.
	recheckDelay = 100 * time.Millisecond
)

func bindingOf(pid int, workDir string) (cacheapi.Binding, error) {
	stat, err := statOfProcess(pid)
	if err != nil {
		return cacheapi.Binding{}, fmt.Errorf("%w: a bound lease needs a caller that the mount can see in /proc: %w", cacheapi.ErrInvalid, err)
	}
	if !filepath.IsAbs(workDir) || workDir == "/" {
		workDir = ""
	}
	return cacheapi.Binding{PID: pid, StartTime: stat.Starttime, WorkDir: workDir}, nil
}

func statOfProcess(pid int) (procfs.ProcStat, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return p.Stat()
}

// callerGone is false in any doubt: a lease that is ended too early kills a job.
func callerGone(h cacheapi.Binding) bool {
	stat, err := statOfProcess(h.PID)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)
	}
	return stat.Starttime != h.StartTime || stat.State == "Z" && stat.NumThreads <= 1
}

// ReapLeases ends bound leases whose processes are gone, for as long as the server runs.
func (s *Server) ReapLeases() {
	for range time.Tick(reapInterval) {
		s.reapOnce()
	}
}

// reapOnce releases the bound leases of which no process is left. The kernel does not tell us of
// open files, so a job whose `yarnfs run` was killed is known by its environment or directory.
func (s *Server) reapOnce() {
	s.reaping.Lock()
	defer s.reaping.Unlock()
	callerless := slices.DeleteFunc(s.Cache.Leases(), func(l cacheapi.Lease) bool { return l.Binding.PID == 0 || !callerGone(l.Binding) })
	callerless = withoutProcesses(callerless)
	if len(callerless) == 0 {
		return
	}
	time.Sleep(recheckDelay)
	for _, l := range withoutProcesses(callerless) {
		if now, ok := s.Cache.FindLease(l.ID); ok && now.PID == l.PID && !now.Busy { // or another process is taking it over
			s.removeWorkDir(l) // first, since a private mount ends with its last lease
			s.release(context.Background(), l.ID)
			s.audit("reap", caller{Peer: unixsock.Peer{UID: l.Caller, PID: l.PID}}, "lease", l.ID)
		}
	}
}

// removeWorkDir clears up after a `yarnfs run` that was killed. The caller chose the path, so it is
// removed only where our rights are the caller's own.
func (s *Server) removeWorkDir(l cacheapi.Lease) {
	dir := l.Binding.WorkDir
	if l.Caller != uint32(os.Geteuid()) || !strings.HasPrefix(filepath.Base(dir), workdir.RunPrefix) {
		return
	}
	if err := workdir.Remove(dir); err != nil {
		s.Log.Warn("the working directory of a killed run stays", "lease", l.ID, "error", err)
	}
}

func withoutProcesses(leases []cacheapi.Lease) []cacheapi.Lease {
	if len(leases) == 0 {
		return nil
	}
	processes, err := procfs.AllProcs()
	if err != nil {
		return nil
	}
	for _, p := range processes {
		if p.PID == os.Getpid() || len(leases) == 0 {
			continue
		}
		environment, _ := p.Environ() // unreadable for other users' processes, unless we are root
		cwd, _ := p.Cwd()
		leases = slices.DeleteFunc(leases, func(l cacheapi.Lease) bool {
			return slices.Contains(environment, control.LeaseEnv+"="+l.ID) ||
				l.Binding.WorkDir != "" && strings.HasPrefix(cwd+"/", l.Binding.WorkDir+"/")
		})
	}
	return leases
}
