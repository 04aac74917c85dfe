package localcopy

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	// metaFiles counts a copy's folder and the small files beside it. Each takes about a block.
	metaFiles = 5
	// indexBytes is about what an entry takes in the stored index.
	indexBytes = 24
	// inlineTarget is the longest target that a symlink has in its inode.
	inlineTarget = 59
)

// footprint is what a copy's tree and the small files beside it take of the disk. It is estimated as they
// are written, and measured when the copy is at rest.
type footprint struct {
	bytes, inodes atomic.Int64
	measured      atomic.Bool
	grownAt       atomic.Int64 // in Unix nanoseconds

	mu   sync.Mutex           // guards only memory
	dirs map[filetree.ID]bool // those that the estimate has counted
}

func (f *footprint) room() disk.Room {
	return disk.Room{Bytes: f.bytes.Load(), Inodes: f.inodes.Load()}
}

func (f *footprint) set(room disk.Room) {
	f.bytes.Store(room.Bytes)
	f.inodes.Store(room.Inodes)
}

func (f *footprint) add(room disk.Room) {
	f.bytes.Add(room.Bytes)
	f.inodes.Add(room.Inodes)
	f.measured.Store(false)
	f.grownAt.Store(time.Now().UnixNano())
}

// direntBytes allows for the blocks of a large directory, which are not full.
func direntBytes(name string) int64 { return int64(len(name)+12) * 3 / 2 }

func dirRoom(lay *Layout, id filetree.ID) disk.Room {
	e, bytes := lay.Entry(id), int64(1)
	for i := range filetree.ID(e.Children) {
		bytes += direntBytes(lay.Entry(e.FirstChild + i).Name)
	}
	return disk.FileRoom(bytes)
}

func pieceBytes(p archive.Piece) int64 { return disk.RoundUp(p.Offset%disk.BlockBytes + p.Length) }

func metaRoom(entries int) disk.Room {
	return disk.Room{Bytes: metaFiles*disk.BlockBytes + int64(entries)*indexBytes, Inodes: metaFiles}
}

// totalsOf counts blocks, since a file of one byte takes a whole one.
func totalsOf(lay *Layout) record.Totals {
	t := record.Totals{Size: lay.Size(), Entries: lay.Len(), DiskBytes: metaRoom(lay.Len()).Bytes}
	for id := range filetree.ID(lay.Len()) {
		switch e := lay.Entry(id); {
		case e.Kind == filetree.Directory:
			t.DiskBytes += dirRoom(lay, id).Bytes
		case len(e.Target) > inlineTarget:
			t.DiskBytes += disk.BlockBytes
		case e.Kind != filetree.Regular || e.Inode != id:
		case lay.IsSparse(id):
			for p := range lay.FilePieces(id) {
				t.DiskBytes += pieceBytes(p)
			}
		default:
			t.DiskBytes += disk.RoundUp(e.Size)
		}
	}
	// A tar's chunks end anywhere in a file, and the batches on both sides count that block.
	if lay.Format().NeedsPass() {
		t.DiskBytes += int64(lay.Chunks()) * disk.BlockBytes
	}
	return t
}

// wholeRoom returns the footprint of a complete copy.
func wholeRoom(t record.Totals) disk.Room {
	guess := t.Size + int64(t.Entries+metaFiles)*disk.BlockBytes // for a copy that the first release began
	return disk.Room{Bytes: cmp.Or(t.DiskBytes, guess), Inodes: int64(t.Entries + metaFiles)}
}

// batchRoom returns what a batch will add to the footprint, and the directories that are new among that. No
// other batch counts those, unless this one gives them back.
func (f *footprint) batchRoom(lay *Layout, batch *chunks.Batch) (room disk.Room, dirs []filetree.ID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dirs == nil {
		f.dirs = map[filetree.ID]bool{}
	}
	for _, n := range batch.Chunks() {
		for p := range lay.Pieces(n) {
			room.Bytes += pieceBytes(p)
			if p.Offset == 0 {
				room.Inodes++
			}
			for dir := lay.Entry(p.File).Parent; p.File != 0 && !f.dirs[dir]; dir = lay.Entry(dir).Parent {
				f.dirs[dir] = true
				dirs = append(dirs, dir)
				room = room.Plus(dirRoom(lay, dir))
			}
		}
	}
	return room, dirs
}

// giveBack follows a batch that has failed.
func (f *footprint) giveBack(dirs []filetree.ID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, dir := range dirs {
		delete(f.dirs, dir)
	}
}

// OnDisk returns all that the copy takes of its disk, apart from the start pack. It takes no lock.
func (c *Copy) OnDisk() disk.Room {
	room := c.footprint.room()
	for _, bytes := range []int64{c.source.Load().Bytes(), c.windowBytes.Load()} {
		if bytes > 0 {
			room = room.Plus(disk.FileRoom(bytes))
		}
	}
	return room
}

// Missing returns the room that the copy has yet to take. It takes no lock.
func (c *Copy) Missing() disk.Room {
	if c.State() != Partial {
		return disk.Room{}
	}
	return wholeRoom(c.Totals).Beyond(c.footprint.room())
}

// SetHeld says whether a lease holds the item. While one does, the copy should be promised what it is missing.
// It does no I/O, and reports whether that is new.
func (c *Copy) SetHeld(held bool) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == held {
		return false
	}
	c.held = held
	c.Space.Keep(held && c.State() == Partial)
	c.Space.Resume(c.Missing())
	return true
}

// LacksPromise reports whether Promise has something to do.
func (c *Copy) LacksPromise() bool { return c.Space.Lacks(c.Missing()) }

// Promise reserves what is missing, if there is room. A job can do without: see ReadUnstored.
func (c *Copy) Promise() { _ = c.Space.Promise(c.parent.Life, c.Missing(), true) }

// GrownAt returns when a fetch last wrote to the copy.
func (c *Copy) GrownAt() time.Time { return time.Unix(0, c.footprint.grownAt.Load()) }

func (c *Copy) measure() {
	c.footprint.measured.Store(false)
	c.Remeasure()
}

// Remeasure replaces an estimate of the footprint with what the disk says.
func (c *Copy) Remeasure() {
	f := &c.footprint
	if c.State() == Discarded || f.measured.Swap(true) {
		return
	}
	room, err := volume.Read(c.parent.Life, c.Space.Volume, func(context.Context) (disk.Room, error) { return c.Folder.Measure() })
	if err != nil {
		f.measured.Store(false)
		return
	}
	f.set(room)
	c.parent.Item.Changed()
}
