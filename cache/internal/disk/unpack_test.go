package disk

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func newUnpacker(t *testing.T) (*Folder, *Unpacker) {
	c := openDisk(t).Folder("filecache/10", "env")
	must(t, c.Create(false))
	u, err := c.Unpacker()
	must(t, err)
	return c, u
}

// Names are reused, so that files are replaced while they, or links to them, are still queued.
func TestUnpackerGivesWhatWritingInOrderWould(t *testing.T) {
	c, u := newUnpacker(t)
	random := rand.New(rand.NewPCG(1, 2))
	noise := make([]byte, 2*loadBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	want, previous := map[string][]byte{}, ""
	for range 600 {
		name := fmt.Sprintf("d%d/f%d", random.IntN(10), random.IntN(100))
		if _, exists := want[name]; exists {
			must(t, u.Remove(name))
		}
		if previous != "" && previous != name && random.IntN(5) == 0 {
			must(t, u.Link(previous, name))
			want[name], previous = want[previous], name
			continue
		}
		f, err := u.Create(name, 0)
		must(t, err)
		var content []byte
		for range random.IntN(4) {
			content = append(content, make([]byte, random.IntN(2)*100)...) // a hole
			p := noise[random.IntN(loadBytes):][:1+random.IntN(1<<random.IntN(19))]
			_, err := f.WriteAt(p, int64(len(content)))
			must(t, err)
			content = append(content, p...)
		}
		must(t, f.Close())
		want[name], previous = content, name
	}
	must(t, u.Close())
	for name, content := range want {
		if got, err := os.ReadFile(filepath.Join(c.Path(), name)); err != nil || !bytes.Equal(got, content) {
			t.Fatalf("%s has %d bytes that are not the %d written: %v", name, len(got), len(content), err)
		}
	}
}

func TestUnpackerReportsALateFailure(t *testing.T) {
	c, u := newUnpacker(t)
	must(t, os.MkdirAll(filepath.Join(c.Path(), "taken"), 0o755))
	_, err := u.Create("taken", 0)
	must(t, err)
	if err := u.Close(); !errors.As(err, new(*os.PathError)) || !strings.Contains(err.Error(), `"taken"`) {
		t.Errorf("got %v", err)
	}
}
