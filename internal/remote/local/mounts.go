package local

import (
	"fmt"
	"io/fs"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const mountInfoPath = "/proc/self/mountinfo"

// refusedMountTypes are the kernel's views of itself, and our own mount, which its server must not read.
var refusedMountTypes = []string{"proc", "sysfs", "fuse.yarnfs"}

// mountTable knows where sources must not be read from. It reads the kernel's table at first use,
// and again whenever that has changed.
type mountTable struct {
	mu     sync.Mutex
	watch  int               // a descriptor that polls as urgent after a change; valid if points is not nil
	points map[string]string // mount point to type; replaced, never changed
	closed bool
}

func (m *mountTable) refused() (map[string]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, fs.ErrClosed
	}
	if m.points != nil {
		if changed, err := unix.Poll([]unix.PollFd{{Fd: int32(m.watch), Events: unix.POLLPRI}}, 0); err == nil && changed == 0 {
			return m.points, nil
		}
		m.forget()
	}
	// Not an os.File: Go's poller would use up the event.
	watch, err := unix.Open(mountInfoPath, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %s", mountInfoPath, err.Error())
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter(refusedMountTypes...))
	if err != nil {
		_ = unix.Close(watch)
		return nil, err
	}
	m.watch, m.points = watch, map[string]string{}
	for _, mount := range mounts {
		m.points[mount.Mountpoint] = mount.FSType
	}
	return m.points, nil
}

func (m *mountTable) forget() {
	if m.points != nil {
		_ = unix.Close(m.watch)
		m.points = nil
	}
}

func (m *mountTable) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.forget()
}
