// Package pack is an item's start pack on this node: the download of one that is published, the file
// that it is unpacked into, the recording of a job's start, and the publishing of a new one.
//
// A pack only saves time. Whatever goes wrong with it, reads are served from the archive.
package pack

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

// LimitKey bounds the content of a start pack.
const LimitKey = "yarnfs.pack.max-bytes"

// Env is what the start packs of all items share.
type Env struct {
	limit   int64
	publish bool
	// making lets one pack be made at a time, which bounds their memory and CPU.
	making *semaphore.Weighted

	used, ignored, published, readBytes atomic.Int64
}

// NewEnv takes the value of LimitKey, and whether this node publishes packs by itself.
func NewEnv(limit int64, publish bool) *Env {
	return &Env{limit: limit, publish: publish, making: semaphore.NewWeighted(1)}
}

// Count puts the counters in t.
func (env *Env) Count(t *resource.Totals) {
	t.PacksUsed, t.PacksIgnored = env.used.Load(), env.ignored.Load()
	t.PacksPublished, t.PackReadBytes = env.published.Load(), env.readBytes.Load()
}

// Start is all that concerns the start pack of one item. It is safe for concurrent use.
type Start struct {
	env    *Env
	parent *localcopy.Parent
	// current returns the item's copy, or nil.
	current func() *localcopy.Copy

	local     atomic.Pointer[local]
	undeleted atomic.Pointer[local] // dropped while its disk hung
	recording atomic.Pointer[recording]
	readBytes atomic.Int64
	problem   atomic.Pointer[string]
}

// New returns the Start of an item.
func (env *Env) New(parent *localcopy.Parent, current func() *localcopy.Copy) *Start {
	return &Start{env: env, parent: parent, current: current}
}

// applies is false for a pattern's jar too, whose tree is not the archive's alone.
func (s *Start) applies() bool {
	return s.parent.Spec.Type == resource.Archive && s.parent.Spec.Format() != archive.Plain
}

// Bytes returns the size of the pack on disk. It takes no lock.
func (s *Start) Bytes() int64 {
	if l := cmp.Or(s.local.Load(), s.undeleted.Load()); l != nil {
		return l.size
	}
	return 0
}

// Describe fills in what a status says of the pack.
func (s *Start) Describe(status *resource.Status) {
	status.PackBytes, status.PackReadBytes = s.Bytes(), s.readBytes.Load()
	if problem := s.problem.Load(); problem != nil {
		status.PackProblem = *problem
	}
}

func (s *Start) ignore(cause error) {
	s.env.ignored.Add(1)
	s.parent.Log.Warn("start pack ignored", "url", s.parent.Spec.URL, "error", cause)
	s.problem.Store(new(cause.Error()))
}

// ReadAt fills p from the pack, if that has all of it and the copy does not, and reports whether it did. It notes
// the read for the recording, unless that may be the replay's own.
func (s *Start) ReadAt(c *localcopy.Copy, lay *localcopy.Layout, e filetree.Entry, p []byte, offset int64) bool {
	served := s.ReadUnrecorded(c, lay, e, p, offset)
	if rec := s.recording.Load(); rec != nil && (!served || !rec.replayed.Load()) {
		rec.note(e, offset, len(p))
	}
	if !served {
		return false
	}
	s.readBytes.Add(int64(len(p)))
	s.env.readBytes.Add(int64(len(p)))
	s.parent.Origin.NoteDemand() // the job is still starting, so the fill must wait
	return true
}

// ReadUnrecorded is ReadAt for bytes that no job has asked for.
func (s *Start) ReadUnrecorded(c *localcopy.Copy, lay *localcopy.Layout, e filetree.Entry, p []byte, offset int64) bool {
	l := s.local.Load()
	if l == nil || l.copy != c {
		return false
	}
	// The pack is opened even if the copy has these bytes, since that tells the copy what the pack can serve.
	file, err := l.open(s.parent.Spec.Version, lay)
	if err == nil && c.Has(lay, e.Inode, offset, int64(len(p))) {
		return false
	}
	served := false
	if err == nil {
		served, err = file.readAt(e.Inode, p, offset)
	}
	if err != nil {
		s.abandon(l, err)
	}
	return served
}

// Await reports whether the pack has all of a range, for which it waits if that is on its way.
func (s *Start) Await(c *localcopy.Copy, file filetree.ID, offset, length int64) bool {
	f := s.openFor(c)
	if f == nil {
		return false
	}
	sections := f.places.Find(startpack.Range{File: uint32(file), Offset: offset, Length: length})
	for _, section := range sections {
		for frame := section.At / startpack.FrameSize; frame*startpack.FrameSize < section.At+section.Length; frame++ {
			if !f.await(int(frame)) {
				return false
			}
		}
	}
	return sections != nil
}

// Replay returns the ranges of a new copy's pack, in the order of their first use.
func (s *Start) Replay(c *localcopy.Copy) []startpack.Range {
	f := s.openFor(c)
	if f == nil {
		return nil
	}
	if rec := s.recording.Load(); rec != nil {
		rec.replayed.Store(true)
	}
	return f.ranges
}

// openFor gives nil unless the copy has a pack that is open.
func (s *Start) openFor(c *localcopy.Copy) *packFile {
	if l := s.local.Load(); l != nil && l.copy == c {
		return l.file.Load()
	}
	return nil
}

// abandon gives up a pack that the disk has let down, and reports whether it did.
func (s *Start) abandon(l *local, cause error) bool {
	if disk.IsExhaustion(cause) || disk.IsHung(cause) || errors.Is(cause, os.ErrClosed) || l.copy.State() == localcopy.Discarded {
		return false // no fault of the file
	}
	if s.local.Load() == l {
		s.parent.NoteRepair("a damaged start pack is dropped", 1, "cause", cause)
		s.ignore(fmt.Errorf("its copy on disk: %w", cause))
		s.Drop()
	}
	return true
}

// Check reads the pack back, and abandons it if it is damaged. It then returns the pack's files.
func (s *Start) Check(c *localcopy.Copy, lay *localcopy.Layout) (suspect []filetree.ID) {
	l := s.local.Load()
	if l == nil || l.copy != c {
		return nil
	}
	file, err := l.open(s.parent.Spec.Version, lay)
	if err != nil {
		s.abandon(l, err)
		return nil
	}
	if err := file.check(); err == nil || !s.abandon(l, err) {
		return nil
	}
	for id := range file.places {
		suspect = append(suspect, filetree.ID(id))
	}
	return suspect
}

// Reopen notes the pack that an earlier server left beside a partial copy.
func (s *Start) Reopen(c *localcopy.Copy) {
	if c.State().IsSealed() || !s.applies() {
		return
	}
	if size := volume.Ask(c.Space.Volume, func() int64 { return c.Folder.MetaSize(disk.Pack) }); size > 0 {
		s.local.Store(&local{copy: c, size: size})
	}
}

// Close frees the pack's memory and descriptor, until it is next read.
func (s *Start) Close() {
	if l := s.local.Load(); l != nil {
		l.close(false)
	}
}

// Drop deletes the pack, once its copy is complete or given up.
func (s *Start) Drop() {
	if l := s.local.Swap(nil); l != nil {
		if l.close(true) {
			s.undeleted.Store(l)
		}
		s.parent.Item.Changed()
	}
}

// deleteLater finishes a Drop, once the disk answers again.
func (s *Start) deleteLater() {
	l := s.undeleted.Load()
	if l == nil || l.copy.Space.Volume.Writes.Hung() && l.copy.State() != localcopy.Discarded {
		return
	}
	s.parent.Work.Go(func() {
		if !l.close(true) && s.undeleted.CompareAndSwap(l, nil) {
			s.parent.Item.Changed()
		}
	})
}
