// Package supervisor is the parent of one container's command. It starts it, adopts its orphans,
// watches its memory, ends its whole tree and records how it ended, with or without a node agent.
//
// It is the importing binary run again, and takes over in init: a start then pays for few other
// packages' initialisation, so keep its imports few.
package supervisor

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const name = "yarnfs-supervisor"

// The descriptors that a supervisor inherits.
const (
	jobFD = 3 + iota
	recordFD
	lifelineFD
	stdoutFD
	stderrFD
)

// Job is a supervisor's task.
type Job struct {
	// Args and Env are bytes because JSON would mend a string that is not UTF-8.
	Args, Env  [][]byte
	Dir        string
	Credential *syscall.Credential
	Cgroups    *Cgroups
	Memory     MemoryLimits
	// Grace lies between TERM and KILL, and KillWait between KILL and giving up.
	Grace, KillWait time.Duration
}

// Files are what a supervisor inherits. The command gets only the last two.
type Files struct {
	Record *os.File
	// Lifeline is a FIFO. The supervisor is its only reader, so a writer can tell whether it
	// lives, whatever has become of its pid. A byte written there stops the command.
	Lifeline       *os.File
	Stdout, Stderr *os.File
}

// Start starts a supervisor, which needs nothing more from this process.
func Start(id string, job Job, files Files) (*exec.Cmd, error) {
	fd, err := unix.MemfdCreate("job", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	jobFile := os.NewFile(uintptr(fd), "job")
	defer jobFile.Close()
	text, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	if _, err := jobFile.WriteAt(text, 0); err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{name, id}, Dir: "/",
		// An exec from a lazy resource can block one of Go's processors for long. The second can still act on a stop.
		Env:         append(os.Environ(), "GOMAXPROCS=2"),
		ExtraFiles:  []*os.File{jobFile, files.Record, files.Lifeline, files.Stdout, files.Stderr},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	return cmd, cmd.Start()
}

func init() {
	if len(os.Args) == 2 && os.Args[0] == name {
		run()
		syscall.Exit(0) // os.Exit takes a second under the race detector
	}
}

func run() {
	// These must not end the supervisor. They are caught and not ignored, since the command would inherit ignoring them.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT)
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0) // only for ps

	record := os.NewFile(recordFD, "record")
	var job Job
	var end End
	if err := prepare(&job, record); err != nil {
		end = End{Code: exitCannotRun, Diagnostics: "Could not start the command: " + err.Error()}
	} else {
		end = supervise(&job, record)
	}
	_ = Record{End: &end}.Append(record) // the agent reports a missing end as lost
	_ = job.Cgroups.Remove()             // the agent tries again, and logs
}

func prepare(job *Job, record *os.File) error {
	jobFile := os.NewFile(jobFD, "job")
	defer jobFile.Close()
	if err := json.NewDecoder(jobFile).Decode(job); err != nil {
		return err
	}
	// Beside these, the agent passes on whatever its own parent left open.
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd >= jobFD {
			syscall.CloseOnExec(fd)
		}
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	return Record{Starting: true}.Append(record)
}

// supervise returns once the command and all that it started are gone.
func supervise(job *Job, record *os.File) End {
	stop, empty := make(chan struct{}), make(chan struct{})
	started, exited := make(chan struct{}), make(chan End, 1)
	go func() {
		// Not an os.File, which a finalizer would close while the tree is still being ended.
		if n, _ := unix.Read(lifelineFD, make([]byte, 1)); n > 0 {
			close(stop)
		}
	}()
	go func() {
		defer close(empty)
		pid, err := launch(job)
		if err != nil {
			exited <- launchFailure(job, err)
			return
		}
		close(started)
		recordPID(record, pid)
		reap(pid, exited)
	}()

	watch := memoryWatch{MemoryLimits: job.Memory}
	end := await(&watch, started, stop, exited)
	gone := endTree(job, empty)
	if end.Cause != "" {
		end.Code = 128 + int(unix.SIGKILL)
		select {
		case own := <-exited:
			end.Code = own.Code
		default:
		}
	} else if kill := watch.kernelKill(); kill != nil {
		end.Cause, end.Diagnostics = kill.Cause, kill.Diagnostics
	}
	if !gone {
		end.Diagnostics += fmt.Sprintf("\nSome processes were still there %v after SIGKILL.", job.KillWait)
	}
	return end
}

// await returns when the command has ended, or with the Cause for ending it.
func await(watch *memoryWatch, started, stop <-chan struct{}, exited <-chan End) End {
	var tick <-chan time.Time
	for {
		select {
		case <-started: // until its exec, the child's memory is the supervisor's
			started, tick = nil, time.Tick(watch.Interval)
		case end := <-exited:
			return end
		case <-stop:
			return End{Cause: Stopped}
		case <-tick:
			if end := watch.check(); end != nil {
				return *end
			}
		}
	}
}

// recordPID lets the agent end a command whose supervisor was killed.
func recordPID(record *os.File, pid int) {
	if p, err := procfs.NewProc(pid); err == nil {
		if stat, err := p.Stat(); err == nil {
			_ = Record{PID: pid, StartTime: stat.Starttime}.Append(record)
		}
	}
}

// reap collects children, adopted ones included, until there are none.
func reap(command int, exited chan<- End) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if err == unix.ECHILD {
			return
		} else if pid != command {
			continue
		}
		command = 0 // its pid may be reused by a later orphan, which must not be taken for it
		if status.Signaled() {
			exited <- End{Code: 128 + int(status.Signal())}
		} else {
			exited <- End{Code: status.ExitStatus()}
		}
	}
}
