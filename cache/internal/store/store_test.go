package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"
)

const boot = "boot"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// filled returns an open store that has had random updates, and what it should hold.
func filled(t *testing.T, dir string) (*Store, Records) {
	want := Records{"first": []byte("x")}
	s, err := Create(dir, boot, 7, want)
	must(t, err)
	r := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		changes := Records{}
		for range 5 {
			key := fmt.Sprint("key/", r.IntN(60))
			changes[key] = nil
			if r.IntN(4) > 0 {
				changes[key] = bytes.Repeat([]byte{byte(r.Uint32())}, 1+r.IntN(600))
			}
		}
		must(t, s.Update(changes))
		maps.Copy(want, changes)
	}
	maps.DeleteFunc(want, func(_ string, value []byte) bool { return value == nil })
	return s, want
}

func wantRecords(t *testing.T, dir, bootID string, want Records) {
	t.Helper()
	got, generation, err := Load(dir, bootID)
	if err != nil || generation != 7 || !maps.EqualFunc(got, want, bytes.Equal) {
		t.Fatalf("loaded %d records of %d, in generation %d: %v", len(got), len(want), generation, err)
	}
}

func TestOnlyADurableStoreOutlastsAReboot(t *testing.T) {
	for _, durable := range []bool{false, true} {
		dir := t.TempDir()
		s, want := filled(t, dir)
		must(t, s.Close(durable))
		wantRecords(t, dir, boot, want)
		if durable {
			wantRecords(t, dir, "next boot", want)
		} else if _, _, err := Load(dir, "next boot"); err == nil {
			t.Error("a store that was never synced is trusted after a reboot")
		}
	}
}

// Damage may miss all that is in use. Otherwise it must show, and never as other records or a crash.
func TestDamageIsNeverBelieved(t *testing.T) {
	dir := t.TempDir()
	s, want := filled(t, dir)
	used := (s.db.Stats().FreePageN + s.db.Stats().PendingPageN + 16) * os.Getpagesize()
	must(t, s.Close(false))
	file := filepath.Join(dir, fileName)
	sound, err := os.ReadFile(file)
	must(t, err)
	r, refused := rand.New(rand.NewPCG(3, 4)), 0
	for round := range 600 {
		damaged, size := bytes.Clone(sound), os.Getpagesize()
		pages := min(used, len(sound)) / size
		at := r.IntN(pages) * size
		switch round % 5 {
		case 0:
			damaged = damaged[:at]
		case 1:
			clear(damaged[at : at+size])
		case 2:
			damaged[at+r.IntN(size)] ^= 1 << r.IntN(8)
		default: // the page's header and first elements
			damaged[at+r.IntN(64)] ^= 1 << r.IntN(8)
		}
		must(t, os.WriteFile(file, damaged, 0o600))
		if got, _, err := Load(dir, boot); errors.Is(err, errNewer) || errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("round %d: damage is taken for %v", round, err)
		} else if err != nil {
			refused++
		} else if !maps.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("round %d: other records were loaded", round)
		}
	}
	if refused < 120 {
		t.Errorf("only %d rounds hit anything", refused)
	}
}

func TestNewerStoreIsRefused(t *testing.T) {
	dir := t.TempDir()
	s, _ := filled(t, dir)
	s.header.Version++
	must(t, s.Update(nil))
	must(t, s.Close(false))
	if _, _, err := Load(dir, boot); !errors.Is(err, errNewer) {
		t.Errorf("got %v", err)
	}
}

func TestStoreThatWasSetAsideIsMissing(t *testing.T) {
	dir := t.TempDir()
	s, _ := filled(t, dir)
	defer s.Close(false)
	if !s.inPlace() {
		t.Error("a new store is not in place")
	}
	must(t, setAside(dir))
	if _, _, err := Load(dir, boot); !errors.Is(err, fs.ErrNotExist) || s.inPlace() {
		t.Errorf("got %v, and in place: %v", err, s.inPlace())
	}
}

func TestOnlyTheOwnerCanReadTheTokens(t *testing.T) {
	dir := t.TempDir()
	s, _ := filled(t, dir)
	must(t, s.Close(false))
	info, err := os.Stat(filepath.Join(dir, fileName))
	must(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
}

func TestPageThatIsItsOwnChildIsRefused(t *testing.T) {
	dir := t.TempDir()
	s, _ := filled(t, dir)
	var root uint64
	must(t, s.db.View(func(tx *bolt.Tx) error {
		root = uint64(tx.Bucket(recordsBucket).Root())
		return nil
	}))
	must(t, s.Close(false))
	f, err := os.OpenFile(filepath.Join(dir, fileName), os.O_WRONLY, 0)
	must(t, err)
	_, err = f.WriteAt(binary.NativeEndian.AppendUint64(nil, root), int64(root)*int64(os.Getpagesize())+pageHeader+8)
	must(t, errors.Join(err, f.Close()))
	if _, _, err := Load(dir, boot); !errors.Is(err, errLoop) {
		t.Errorf("got %v", err)
	}
}
