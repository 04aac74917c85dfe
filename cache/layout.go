package cache

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"strings"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// layout says what a resource holds, and where at its source each byte is.
type layout struct {
	*archive.Index
	parts []part
}

func (lay *layout) find(path string) (at EntryID, ok bool) {
	for name := range strings.SplitSeq(path, "/") {
		if at, ok = lay.Lookup(at, name); !ok {
			break
		}
	}
	return at, ok
}

// noLimits is for what was admitted once: a limit lowered since must not fail a running job.
var noLimits = archive.Limits{Entries: MaxEntries, Bytes: math.MaxInt64}

func readLayout(copied *disk.Copy, m *manifest) (*layout, error) {
	parts := []part{{Info: m.Source}}
	if m.Source.Mode.IsDir() {
		text, err := copied.ReadMeta(disk.Index)
		if err != nil {
			return nil, err
		}
		var stored []storedPart
		if err := json.Unmarshal(text, &stored); err != nil {
			return nil, err
		}
		if parts = loadParts(stored); len(parts) == 0 || versionOf(parts) != m.Version {
			return nil, errors.New("the listing is damaged")
		}
	}
	if m.format() == archive.Plain {
		return plainLayout(parts, noLimits)
	}
	f, err := copied.OpenMeta(disk.Index, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	ix, err := archive.Decode(f, info.Size(), m.Version, m.Source.Size, noLimits)
	return &layout{ix, parts}, err
}

func plainLayout(parts []part, limits archive.Limits) (*layout, error) {
	files := make([]archive.File, len(parts))
	for i, p := range parts {
		files[i] = archive.File{Path: p.Name, Dir: p.Info.Mode.IsDir(), ModTime: p.Info.ModTime}
		if !files[i].Dir {
			files[i].Size = p.Info.Size
		}
	}
	ix, err := archive.FromFiles(files, limits)
	return &layout{ix, parts}, err
}

// storedPart holds a part's names as bytes, since JSON strings would spoil those that are not UTF-8.
type storedPart struct {
	Name []byte `json:"name"`
	Path []byte `json:"path"`
	part
}

func storeParts(parts []part) []storedPart {
	stored := make([]storedPart, len(parts))
	for i, p := range parts {
		stored[i] = storedPart{[]byte(p.Name), []byte(p.Info.Path), p}
		stored[i].Info.Path = ""
	}
	return stored
}

func loadParts(stored []storedPart) []part {
	parts := make([]part, len(stored))
	for i, s := range stored {
		parts[i] = part{string(s.Name), s.Info}
		parts[i].Info.Path = string(s.Path)
	}
	return parts
}
