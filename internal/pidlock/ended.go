package pidlock

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	// exitTimeout is how long the threads of a dying process get to stop running.
	exitTimeout = time.Second
	exitPoll    = time.Millisecond

	// The places in /proc/<pid>/stat, counted from the state.
	flagsField, pendingField = 6, 28
	// exitingFlags are PF_EXITING and PF_SIGNALED, of linux/sched.h.
	exitingFlags = 0x4 | 0x400
)

// Ended reports whether a process is still listed, although it has exited or been killed. It returns once
// the threads that can stop have. It is false for a pid that is not listed, which may be of another namespace.
func Ended(pid int) bool {
	dir := fmt.Sprint("/proc/", pid)
	if main, found := readThread(dir); !found || !main.exiting && !main.killed {
		return false
	}
	for deadline := time.Now().Add(exitTimeout); time.Now().Before(deadline); time.Sleep(exitPoll) {
		threads, _ := filepath.Glob(dir + "/task/*") // the pattern is valid
		if !slices.ContainsFunc(threads, isRunning) {
			break
		}
	}
	return true
}

func isRunning(dir string) bool {
	t, found := readThread(dir)
	return found && !t.exiting && !t.waitsForDisk
}

type thread struct{ exiting, killed, waitsForDisk bool }

func readThread(dir string) (t thread, found bool) {
	stat, _ := os.ReadFile(dir + "/stat") // it may have gone
	afterName := strings.LastIndexByte(string(stat), ')') + 1
	fields := strings.Fields(string(stat[afterName:]))
	if len(fields) <= pendingField {
		return t, false
	}
	flags, _ := strconv.ParseUint(fields[flagsField], 10, 64)
	pending, _ := strconv.ParseUint(fields[pendingField], 10, 64)
	return thread{exiting: flags&exitingFlags != 0, killed: pending&(1<<(syscall.SIGKILL-1)) != 0, waitsForDisk: fields[0] == "D"}, true
}
