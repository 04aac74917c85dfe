// Package launch starts a mount that outlives the process that needs it: the node agent's own, or the
// private one that the `yarnfs run` processes of one user share. It links no FUSE and no cache.
package launch

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxLogBytes = 8 << 20

	// ReadyFlag is the hidden flag of `yarnfs mount` that has it write one byte to ReadyFD, and close
	// that, once it serves.
	ReadyFlag = "report-ready"
	// ReadyFD is inherited from Start.
	ReadyFD = 3
)

// Start runs `yarnfs mount` with these arguments, and returns its keeper once the mount serves. The
// keeper logs to logPath, and inherits the files after ReadyFD.
func Start(binary string, args []string, logPath string, inherited ...*os.File) (*os.Process, error) {
	if info, err := os.Stat(logPath); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(logPath, logPath+".1") // if that fails, the log grows on
	}
	log, err := os.OpenFile(logPath, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	logStart, _ := log.Seek(0, io.SeekEnd)
	ready, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ready.Close()
	// It outlives us, so it gets none of our streams, nor our terminal, directory or service manager.
	cmd := exec.Command(binary, append(args, "--"+ReadyFlag)...)
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = "/", log, &syscall.SysProcAttr{Setsid: true}
	cmd.ExtraFiles = append([]*os.File{theirs}, inherited...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "NOTIFY_SOCKET=") })
	err = cmd.Start()
	_ = theirs.Close()
	if err != nil {
		return nil, fmt.Errorf("start a mount: %w", err)
	}
	if n, _ := ready.Read(make([]byte, 1)); n == 1 {
		return cmd.Process, nil
	}
	ended := cmd.Wait()
	said, _ := io.ReadAll(io.NewSectionReader(log, logStart, 1<<20))
	if i := bytes.LastIndex(said, []byte("yarnfs: ")); i >= 0 {
		said = said[i+len("yarnfs: "):]
	}
	return nil, fmt.Errorf("start a mount: %s", cmp.Or(string(bytes.TrimSpace(said)), fmt.Sprint(ended)))
}

// ReportReady is for a keeper that was given ReadyFlag.
func ReportReady() {
	_, _ = unix.Write(ReadyFD, []byte{1})
	_ = unix.Close(ReadyFD)
}
