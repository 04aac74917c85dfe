package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/notfound"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
)

// A shell's exit codes for a command that did not start.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// notFound is a program that the kernel, or the search of PATH, did not find.
type notFound struct{ program string }

func (notFound) Error() string { return "the command is not found" }

// launch starts the command, in its cgroups from its first instruction.
func launch(job *Job) (pid int, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// Never unlocked: the thread may join the cgroups, and ends with this goroutine.
		runtime.LockOSThread()
		attr := &syscall.ProcAttr{
			Dir: job.Dir, Env: texts(job.Env), Files: []uintptr{0, stdoutFD, stderrFD},
			Sys: &syscall.SysProcAttr{Setsid: true, Credential: job.Credential},
		}
		if _, err = os.Stat(job.Dir); err != nil {
			return
		}
		if err = job.Cgroups.join(attr.Sys); err == nil {
			pid, err = search(texts(job.Args), attr)
		}
	}()
	<-done
	_ = syscall.Close(stdoutFD)
	_ = syscall.Close(stderrFD)
	return pid, err
}

// search is execvp with the command's own PATH, directory and rights.
func search(args []string, attr *syscall.ProcAttr) (int, error) {
	if strings.Contains(args[0], "/") {
		return forkExec(args[0], args, attr)
	}
	path := executor.DefaultPath
	for _, entry := range attr.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		}
	}
	var failure error = notFound{args[0]}
	for dir := range strings.SplitSeq(path, ":") {
		if !filepath.IsAbs(dir) {
			dir = attr.Dir + "/" + dir // not cleaned: ".." after a link is not its parent
		}
		file := dir + "/" + args[0]
		// Only saves a fork. Whether the user may run it is the kernel's to say.
		if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			continue
		}
		pid, err := forkExec(file, args, attr)
		if !errors.Is(err, syscall.EACCES) {
			return pid, err
		}
		failure = err
	}
	return 0, failure
}

func forkExec(file string, args []string, attr *syscall.ProcAttr) (int, error) {
	pid, err := syscall.ForkExec(file, args, attr)
	if errors.Is(err, syscall.ENOEXEC) { // a script without #!
		return syscall.ForkExec("/bin/sh", append([]string{"sh", "--", file}, args[1:]...), attr)
	} else if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) {
		return 0, notFound{file}
	}
	return pid, err
}

func launchFailure(job *Job, err error) End {
	code := exitCannotRun
	if missing, ok := errors.AsType[notFound](err); ok {
		code = exitNotFound
		// With the user's rights, since the explanation lists folders.
		_ = job.user().Do(func() error {
			err = fmt.Errorf("%w: %s", err, notfound.Why(job.Dir, missing.program))
			return nil
		})
	}
	return End{Code: code, Diagnostics: fmt.Sprintf("Could not start %.256q: %.1024v", job.Args[0], err)}
}

func (j *Job) user() account.Account {
	if j.Credential == nil {
		return account.Account{} // this process's own rights
	}
	return account.Account{UID: j.Credential.Uid, GID: j.Credential.Gid, Groups: j.Credential.Groups}
}

func texts(values [][]byte) []string {
	all := make([]string, len(values))
	for i, v := range values {
		all[i] = string(v)
	}
	return all
}
