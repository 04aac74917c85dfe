package pack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

var errOvertaken = errors.New("another start pack has been published meanwhile")

// publish puts these ranges of the item beside its archive.
func (s *Start) publish(
	ctx context.Context, src remote.FS, who remote.Identity, rec *recording, ranges []startpack.Range,
) (none resource.Pack, err error) {
	spec := s.parent.Spec
	target, automatic := sidecar.Pack.Path(spec.Source.Path), rec.lease == ""
	// An automatic pack may replace only the one that was there when its recording began.
	notOvertaken := func() error {
		if !automatic {
			return nil
		}
		now, err := src.Stat(ctx, target)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err == nil && (rec.replaces == nil || now.Version() != rec.replaces.Version()) {
			return errOvertaken
		}
		return err
	}
	// The archive may have been deleted, or closed to others, since it was leased.
	archive, err := src.Stat(ctx, spec.Source.Path)
	if err != nil {
		return none, err
	}
	if err := errors.Join(src.CheckRead(ctx, spec.Source), notOvertaken()); err != nil {
		return none, err
	}
	if archive.Version() != spec.Version {
		return none, errors.New("the archive has changed since it was leased")
	}
	c := s.current()
	if c == nil {
		return none, localcopy.ErrDiscarded
	}
	frames, err := volume.Write(ctx, c.Space.Volume, func(context.Context) (*os.File, error) { return c.Folder.Scratch() })
	if err != nil {
		return none, err
	}
	defer func() { go frames.Close() }() // that deletes it, which may hang
	h := &startpack.Header{Version: spec.Version, Automatic: automatic}
	if err := s.make(ctx, c, h, ranges, c.Space.WriterBeside(ctx, frames)); err != nil {
		return none, err
	}
	content := io.MultiReader(bytes.NewReader(h.Encoded()), c.Space.Volume.Reader(io.NewSectionReader(frames, 0, h.PackedSize())))
	if err := s.parent.Trust.Publish(ctx, src, archive, sidecar.Pack, content, notOvertaken); err != nil {
		return none, err
	}
	s.env.published.Add(1)
	s.parent.Log.Info("start pack published", "url", spec.URL, "user", who.User, "files", len(h.Files), "bytes", h.Size(), "packed_bytes", h.PackedSize())
	return resource.Pack{URL: src.URL(target), Files: len(h.Files), Bytes: h.Size(), PackedBytes: h.PackedSize()}, nil
}

// make completes a pack's header, and writes its frames.
func (s *Start) make(ctx context.Context, c *localcopy.Copy, h *startpack.Header, ranges []startpack.Range, frames io.Writer) error {
	if err := s.env.making.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.env.making.Release(1)
	lay, err := c.Layout()
	if err != nil {
		return err
	}
	var entries []filetree.Entry
	places := map[filetree.ID]uint32{}
	for _, r := range ranges {
		id := filetree.ID(r.File)
		if _, known := places[id]; !known {
			places[id] = uint32(len(entries))
			entries = append(entries, lay.Entry(id))
			h.Files = append(h.Files, startpack.File{Path: lay.Path(id), Size: lay.Entry(id).Size})
		}
		h.Ranges = append(h.Ranges, startpack.Range{File: places[id], Offset: r.Offset, Length: r.Length})
	}
	// Each of these reads is checked, so nothing that this disk has damaged reaches other nodes.
	err = h.Pack(frames, func(place uint32, p []byte, offset int64) error {
		e := entries[place]
		if lay.Run(e.Inode, offset, int64(len(p))).Empty() {
			clear(p) // a hole
			return nil
		}
		if s.ReadUnrecorded(c, lay, e, p, offset) {
			return context.Cause(ctx)
		}
		return cmp.Or(c.ReadExactly(ctx, lay, e, p, offset), context.Cause(ctx))
	})
	return cmp.Or(err, c.Corruption())
}
