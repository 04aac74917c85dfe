package sourcecopy

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func newFolder(tb testing.TB) *disk.Folder {
	dir := tb.TempDir()
	check.OK(tb, disk.MakeRoot(dir, false))
	d, err := disk.Open(dir, nil)
	check.OK(tb, err)
	tb.Cleanup(d.Close)
	check.OK(tb, d.LayOut())
	return d.Folder("filecache/10", "a.zip")
}

func noise(size int) []byte {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return p
}

func read(f *File, offset, length int64) ([]byte, error) {
	body, err := f.ReadRange(offset, length)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func TestGivesExactlyWhatWasConfirmed(t *testing.T) {
	folder, all := newFolder(t), noise(20*blockBytes)
	rapid.Check(t, func(r *rapid.T) {
		size := rapid.Int64Range(1, int64(len(all))).Draw(r, "size")
		f, err := Create(folder, diskhealth.NewGate(), size)
		check.OK(t, err)
		var confirmed int64
		for range 6 {
			to, err := f.Append()
			check.OK(t, err)
			for range 3 {
				length := min(rapid.Int64Range(0, 9*blockBytes).Draw(r, "write"), size-to.Position())
				_, err := to.Write(all[to.Position():][:length])
				check.OK(t, err)
				if rapid.Bool().Draw(r, "confirm") {
					check.OK(t, to.Confirm())
					confirmed = to.Position()
					if confirmed < size {
						confirmed -= confirmed % blockBytes
					}
				}
			}
			to.Close()
			if rapid.Bool().Draw(r, "restart") {
				f = Reopen(folder, diskhealth.NewGate(), size)
			}
			offset := rapid.Int64Range(0, size).Draw(r, "offset")
			length := rapid.Int64Range(0, size-offset).Draw(r, "length")
			got, err := read(f, offset, length)
			if offset+length > confirmed && !errors.Is(err, ErrMissing) || offset+length <= confirmed && !bytes.Equal(got, all[offset:][:length]) {
				r.Fatalf("%d bytes and %v, with %d confirmed", len(got), err, confirmed)
			}
			if f.Whole() != (confirmed == size) {
				r.Fatalf("whole is %t, with %d of %d confirmed", f.Whole(), confirmed, size)
			}
		}
	})
}

// FuzzDamage overwrites or cuts the file anywhere.
func FuzzDamage(f *testing.F) {
	folder, content := newFolder(f), noise(3*blockBytes+5)
	size := int64(len(content))
	for _, at := range []int64{0, blockBytes, size - 1, size, DiskBytes(size) - countBytes} {
		f.Add(at, []byte{0xff}, false)
		f.Add(at, []byte{}, true)
	}
	f.Fuzz(func(t *testing.T, at int64, damage []byte, cut bool) {
		file, err := Create(folder, diskhealth.NewGate(), size)
		check.OK(t, err)
		to, err := file.Append()
		check.OK(t, err)
		_, err = to.Write(content)
		check.OK(t, errors.Join(err, to.Confirm()))
		to.Close()
		opened, err := folder.OpenMeta(disk.Source, os.O_WRONLY)
		check.OK(t, err)
		defer opened.Close()
		at = int64(uint64(at) % uint64(DiskBytes(size)))
		_, err = opened.WriteAt(damage, at)
		check.OK(t, err)
		if cut {
			check.OK(t, opened.Truncate(at))
		}
		for _, file := range []*File{file, Reopen(folder, diskhealth.NewGate(), size)} {
			got, err := read(file, 0, size)
			if !bytes.HasPrefix(content, got) || len(got) < len(content) && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrMissing) {
				t.Fatalf("%d bytes, and %v", len(got), err)
			}
		}
	})
}
