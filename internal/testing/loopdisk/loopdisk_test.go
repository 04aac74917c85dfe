package loopdisk

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestDisk(t *testing.T) {
	d := New(t, t.TempDir(), 16<<20, 64)
	var st unix.Statfs_t
	if err := unix.Statfs(d.Dir, &st); err != nil || st.Files != 64 {
		t.Fatalf("%d inodes, error %v", st.Files, err)
	}
	d.Freeze()
	written := make(chan error)
	go func() { written <- os.WriteFile(filepath.Join(d.Dir, "f"), make([]byte, 16<<20), 0o600) }()
	select {
	case err := <-written:
		t.Fatalf("a frozen disk answered: %v", err)
	case <-time.After(50 * time.Millisecond):
	}
	d.Thaw()
	if err := <-written; !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("want a full disk, got %v", err)
	}
	d.Freeze() // the clean-up copes
}
