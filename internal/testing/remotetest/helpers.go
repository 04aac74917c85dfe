package remotetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/user"
	"sync"
	"testing"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// BlockSize is for the file system under test, so that small files span blocks.
	BlockSize = mib
)

// Me is also the superuser of a cluster without Kerberos.
func Me(tb testing.TB) remote.Identity {
	tb.Helper()
	current, err := user.Current()
	check.OK(tb, err)
	return remote.Identity{User: current.Username, UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}
}

// RandomBytes is the same for the same seed.
func RandomBytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// WantError checks the kind of an error, and that its text has each of the words.
func WantError(tb testing.TB, err, kind error, words ...string) {
	tb.Helper()
	check.Error(tb, err, kind, words...)
	if errors.Is(err, io.EOF) {
		tb.Fatalf("the error %v passes for the end of a file", err)
	}
}

// Stat wants a file to be there.
func Stat(tb testing.TB, fsys remote.ReadWriter, name string) remote.Info {
	tb.Helper()
	info, err := fsys.Stat(tb.Context(), name)
	check.OK(tb, err)
	return info
}

// Write makes a file.
func Write(tb testing.TB, fsys remote.ReadWriter, name string, data []byte) remote.Info {
	tb.Helper()
	w, err := fsys.Create(tb.Context(), name, 0o644)
	check.OK(tb, err)
	_, err = w.Write(data)
	check.OK(tb, errors.Join(err, w.Close()))
	return Stat(tb, fsys, name)
}

// ReadRange reads a range whole.
func ReadRange(tb testing.TB, fsys remote.ReadWriter, file remote.Info, offset, length int64) ([]byte, error) {
	r, err := fsys.ReadRange(tb.Context(), file, offset, length)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	got := bytes.NewBuffer(make([]byte, 0, max(length, 0)+bytes.MinRead))
	_, err = got.ReadFrom(r)
	return got.Bytes(), err
}

// CheckRangeIs compares a range of a file with that of data.
func CheckRangeIs(tb testing.TB, fsys remote.ReadWriter, file remote.Info, data []byte, offset, length int64) error {
	got, err := ReadRange(tb, fsys, file, offset, length)
	if err == nil && !bytes.Equal(got, data[offset:offset+length]) {
		err = fmt.Errorf("wrong bytes in the %d from offset %d", length, offset)
	}
	return err
}

// WantContent wants a file to hold data.
func WantContent(tb testing.TB, fsys remote.ReadWriter, file remote.Info, data []byte) {
	tb.Helper()
	check.OK(tb, CheckRangeIs(tb, fsys, file, data, 0, int64(len(data))))
}

// ReadRandomRanges reads seeded ranges from eight goroutines, some following on from the last.
func ReadRandomRanges(t *testing.T, fsys remote.ReadWriter, file remote.Info, data []byte, each int) {
	t.Helper()
	var readers sync.WaitGroup
	for seed := range uint64(8) {
		readers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			var offset, length int64
			for range each {
				switch random.IntN(4) {
				case 0:
					offset += length
				case 1:
					offset = max(0, random.Int64N(file.Size)/BlockSize*BlockSize-random.Int64N(1024))
				default:
					offset = random.Int64N(file.Size)
				}
				length = min(random.Int64N(1<<random.IntN(21)+1), file.Size-offset)
				if err := CheckRangeIs(t, fsys, file, data, offset, length); err != nil {
					t.Errorf("seed %d: %v", seed, err)
					return
				}
			}
		})
	}
	readers.Wait()
}
