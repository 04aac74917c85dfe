package e2e

import (
	"fmt"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// isInKernel reports whether the kernel has a file's first page, without reading it.
func isInKernel(t *testing.T, name string) bool {
	f, err := os.Open(name)
	rig.Check(t, err)
	defer f.Close()
	page, err := unix.Mmap(int(f.Fd()), 0, 1, unix.PROT_READ, unix.MAP_SHARED)
	rig.Check(t, err)
	defer func() { _ = unix.Munmap(page) }()
	var resident byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&page[0])), 1, uintptr(unsafe.Pointer(&resident)))
	equal(t, "mincore's error", errno, 0)
	return resident&1 != 0
}

func TestImportsAreInTheKernelBeforeTheJobAsks(t *testing.T) {
	t.Parallel()
	r := rig.NewIdle(t) // nothing runs ahead while other tests take all cores
	const script = `mkdir p; echo 'from . import b' >p/__init__.py; echo 'import c' >p/b.py; echo 'print(42)' | tee c.py >unused.py`
	job := r.Mount(rig.MountOptions{}).Run("--archives", packed(r, "code.zip", script)+"#code").Hold()
	code := fmt.Sprintf("/proc/%d/root%s", job.PID, job.Bash(`printf %s "$(readlink -f code)"`).Output())
	job.Bash("cat code/p/__init__.py").Output()
	rig.Eventually(t, "the import of an import to reach the kernel", func() bool { return isInKernel(t, code+"/c.py") })
	equal(t, "a module that nothing imports is there too", isInKernel(t, code+"/unused.py"), false)
	wantLines(t, job.Bash("cd code && python3 -B -c 'import p'").Output(), "42")
}
