package loop

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/fs"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

const notifyInvalidateInode = 2 // of linux/fuse.h

type invalidation struct {
	fuse.OutHeader
	fuse.NotifyInvalInodeOut
}

// DropPages has the kernel forget what it has read of these files. That waits, beyond the reach of
// SIGKILL, until each read of them has been answered. A server that was told to end meanwhile could
// neither answer nor exit, and so never be replaced. Hence a process of its own does the waiting.
func DropPages(device *os.File, id uint64, files []filetree.ID) error {
	var messages []byte
	for _, file := range files {
		messages, _ = binary.Append(messages, binary.NativeEndian, invalidation{
			fuse.OutHeader{Length: uint32(binary.Size(invalidation{})), Status: notifyInvalidateInode},
			fuse.NotifyInvalInodeOut{Ino: fs.NodeID(id, file)},
		})
	}
	cmd := exec.Command("/proc/self/exe", handoff.ServerCommand, "--"+handoff.InvalidateFlag)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(messages), device, os.Stderr
	return cmd.Run()
}

// Invalidate passes each message on its standard input to the device that is its standard output.
func Invalidate() error {
	for message := make([]byte, binary.Size(invalidation{})); ; {
		if _, err := io.ReadFull(os.Stdin, message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		// ENOENT: the kernel has nothing of this file.
		if _, err := os.Stdout.Write(message); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("drop a file's pages: %w", err)
		}
	}
}
