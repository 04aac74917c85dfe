package localcopy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/indexes"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/resolve"
)

// noLimits is for an item that has been admitted once. A limit that was lowered since must not fail a
// running job.
var noLimits = archive.Limits{Entries: filetree.MaxEntries, Bytes: math.MaxInt64, Admitted: true}

// listingFactor is the memory that reading a source directory's listing takes, for each byte of it.
const listingFactor = 4

// Layout says what an item holds, and where at its source each byte is.
type Layout struct {
	*archive.Index
	parts resolve.Parts
}

// Run returns the chunks that hold a range of a file.
func (lay *Layout) Run(file filetree.ID, offset, length int64) chunks.Run {
	first, end := lay.Covering(file, offset, length)
	return chunks.Run{First: first, End: end}
}

// fileRun returns the chunks that hold a whole file.
func (lay *Layout) fileRun(file filetree.ID) chunks.Run {
	return lay.Run(file, 0, lay.Entry(file).Size)
}

// All returns every chunk.
func (lay *Layout) All() chunks.Run { return chunks.Run{End: lay.Chunks()} }

// Layout reads the layout from beside the copy, unless it is in memory.
// It does not map the file, which would stop or crash the server if the disk hung or lost it.
func (c *Copy) Layout() (*Layout, error) {
	if c.State() == Discarded {
		return nil, ErrDiscarded
	}
	if lay := c.layouts.kept.Get(c.parent.Indexes); lay != nil {
		return lay, nil
	}
	c.layouts.loading.Lock()
	defer c.layouts.loading.Unlock()
	if lay := c.layouts.kept.Last(c.parent.Indexes); lay != nil {
		c.keepLayout(lay)
		return lay, nil
	}
	lay, err := volume.Read(c.parent.Life, c.Space.Volume, c.readLayout)
	if err == nil {
		err = c.recallServed(lay)
	}
	if err != nil {
		return nil, disk.Fault(fmt.Errorf("read the index of %s: %w", c.Folder.Path(), err))
	}
	if c.State() == Discarded { // what was read may be a later copy's
		return nil, ErrDiscarded
	}
	if !c.Chunks.Fits(lay.Index) || lay.Len() != c.Totals.Entries {
		return nil, disk.Fault(fmt.Errorf("the index of %s does not fit its record", c.Folder.Path()))
	}
	c.keepLayout(lay)
	return lay, nil
}

func (c *Copy) readLayout(ctx context.Context) (*Layout, error) {
	limits, end := c.parent.metered(ctx, noLimits, indexes.Loading)
	defer end()
	spec := c.parent.Spec
	parts := resolve.Parts{{Info: spec.Source}}
	if spec.Source.Mode.IsDir() {
		err := limits.Reserve(listingFactor * c.Folder.MetaSize(disk.Index))
		if err == nil {
			parts, err = c.readListing()
		}
		if err != nil {
			return nil, err
		}
	}
	if spec.Format() == archive.Plain {
		return plainLayout(parts, limits)
	}
	f, err := c.Folder.OpenMeta(disk.Index, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	ix, err := archive.Decode(f, c.Folder.MetaSize(disk.Index), spec.Version, spec.Source.Size, limits)
	if err != nil {
		return nil, err
	}
	ix.ForgetTable()
	return &Layout{ix, parts}, nil
}

// writeLayout stores nothing for a plain file, whose layout follows from its Spec.
func (c *Copy) writeLayout(lay *Layout) error {
	switch spec := c.parent.Spec; {
	case spec.Source.Mode.IsDir():
		return c.writeListing(lay.parts)
	case spec.Format() != archive.Plain:
		return c.Folder.WriteMeta(disk.Index, func(w io.Writer) error { return lay.EncodeTable(w, spec.Version) })
	}
	return nil
}

func plainLayout(parts resolve.Parts, limits archive.Limits) (*Layout, error) {
	files := make([]archive.File, len(parts))
	for i, p := range parts {
		files[i] = archive.File{Path: p.Name, Dir: p.Info.Mode.IsDir(), ModTime: p.Info.ModTime}
		if !files[i].Dir {
			files[i].Size = p.Info.Size
		}
	}
	ix, err := archive.FromFiles(files, limits)
	return &Layout{ix, parts}, err
}

// storedPart holds a part's names as bytes, since JSON strings would spoil those that are not UTF-8.
type storedPart struct {
	Name []byte      `json:"name"`
	Path []byte      `json:"path"`
	Info remote.Info `json:"info"`
}

func (c *Copy) writeListing(parts resolve.Parts) error {
	stored := make([]storedPart, len(parts))
	for i, p := range parts {
		stored[i] = storedPart{[]byte(p.Name), []byte(p.Info.Path), p.Info}
		stored[i].Info.Path = ""
	}
	return c.writeJSON(disk.Index, stored)
}

func (c *Copy) readListing() (parts resolve.Parts, err error) {
	text, err := c.Folder.ReadMeta(disk.Index)
	if err != nil {
		return nil, err
	}
	var stored []storedPart
	if err := json.Unmarshal(text, &stored); err != nil {
		return nil, err
	}
	for _, s := range stored {
		s.Info.Path = string(s.Path)
		parts = append(parts, resolve.Part{Name: string(s.Name), Info: s.Info})
	}
	if len(parts) == 0 || parts.Version() != c.parent.Spec.Version {
		return nil, errors.New("the listing is damaged")
	}
	return parts, nil
}
