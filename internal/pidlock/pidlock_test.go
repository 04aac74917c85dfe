package pidlock

import (
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// tests/faults has processes that are really stuck on a frozen disk.
func TestRegisterTellsTheLivingFromTheEnded(t *testing.T) {
	dir := t.TempDir()
	open := func() *os.File {
		f, err := os.Open(dir)
		check.OK(t, err)
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	var children []*exec.Cmd
	for range 3 {
		child := exec.CommandContext(t.Context(), "sleep", "600")
		check.OK(t, child.Start())
		t.Cleanup(func() { _ = child.Wait() })
		// We hold its place, as a thread of its own would that cannot end.
		check.OK(t, unix.FcntlFlock(open().Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: ownNamespace()*Span + int64(child.Process.Pid), Len: 1}))
		children = append(children, child)
	}
	register := Register{FD: open().Fd(), SetLock: unix.F_OFD_SETLK}
	check.OK(t, register.Enter())
	counts := func() [2]int {
		living, ended := register.Others()
		return [2]int{len(living), len(ended)}
	}
	check.Equal(t, "living and ended", counts(), [2]int{3, 0})
	namesake := unix.Flock_t{Type: unix.F_RDLCK, Start: (ownNamespace()-1)*Span + int64(children[1].Process.Pid), Len: 1}
	check.OK(t, unix.FcntlFlock(open().Fd(), unix.F_OFD_SETLK, &namesake))
	check.Equal(t, "with one of another namespace", counts(), [2]int{4, 0})
	check.OK(t, children[1].Process.Kill())
	check.Eventually(t, "the killed one has ended", func() bool { return counts() == [2]int{3, 1} })
	_ = children[1].Wait()
	check.Equal(t, "with a pid that is not listed", counts(), [2]int{4, 0})
}

func TestTheKernelNamesTheHolderOfAPOSIXLock(t *testing.T) {
	const pidElsewhere = 7
	lock := unix.Flock_t{Start: pidElsewhere, Pid: 4321}
	check.Equal(t, "the pid", Register{SetLock: unix.F_SETLK}.pidOf(lock), 4321)
}
