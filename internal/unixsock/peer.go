package unixsock

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Peer is what the kernel says of the process at the other end of a connection.
type Peer struct {
	// PID is 0 for a process that has none in this pid namespace.
	PID      int
	UID, GID uint32
	Groups   []uint32
}

// PeerOf describes the other end as it was when it connected or began to listen.
func PeerOf(conn syscall.Conn) (p Peer, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return p, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		var cred *unix.Ucred
		if cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			p = Peer{PID: int(cred.Pid), UID: cred.Uid, GID: cred.Gid}
			p.Groups, err = peerGroups(fd)
		}
	})
	return p, errors.Join(err, controlErr)
}

func peerGroups(fd uintptr) ([]uint32, error) {
	for size := uint32(256); ; {
		groups := make([]uint32, size/4)
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&groups[0])), uintptr(unsafe.Pointer(&size)), 0)
		if errno == 0 {
			return groups[:size/4], nil
		} else if errno != unix.ERANGE { // which has set size
			return nil, fmt.Errorf("SO_PEERGROUPS: %w", errno)
		}
	}
}

// ParseFiles returns the descriptors that a control message has brought, as files of the given name.
func ParseFiles(control []byte, name string) ([]*os.File, error) {
	messages, err := unix.ParseSocketControlMessage(control)
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("no descriptors came"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	var files []*os.File
	for _, fd := range fds {
		files = append(files, os.NewFile(uintptr(fd), name))
	}
	return files, nil
}
