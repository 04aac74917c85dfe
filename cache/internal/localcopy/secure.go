package localcopy

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/cache/internal/sourcecopy"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// After each stepBytes, the download gives way to the reads that wait.
const stepBytes = 1 << 20

// Secured reports whether the copy needs nothing outside the node.
func (c *Copy) Secured() bool { return c.State().IsSealed() || c.source.Load().Whole() }

// NearlyWhole reports whether so little of the tree is missing that a source copy would cost more.
func (c *Copy) NearlyWhole() bool {
	return c.source.Load() == nil && c.Totals.Size-c.Chunks.Resident() <= c.Totals.Size/8
}

// StartSourceCopy makes the file for the source copy, unless there is one. It gives a fault if the disk
// cannot take that beside what it has promised.
func (c *Copy) StartSourceCopy() error {
	if c.source.Load() != nil || c.State() != Partial {
		return nil
	}
	return c.Space.SpendBeside(c.parent.Life, c.sourceCopyRoom(), c.createSourceCopy)
}

func (c *Copy) sourceCopyRoom() disk.Room {
	return disk.FileRoom(sourcecopy.DiskBytes(c.parent.Spec.Source.Size))
}

func (c *Copy) createSourceCopy(context.Context) error {
	file, err := sourcecopy.Create(c.Folder, c.Space.Volume.Reads, c.parent.Spec.Source.Size)
	if err != nil {
		return err
	}
	c.source.Store(file)
	if c.State() == Discarded { // by an eviction, which did not find the file
		c.dropSourceCopy(file)
		return ErrDiscarded
	}
	c.parent.Item.Changed()
	return nil
}

// dropSourceCopy reports false if the file was dropped before.
func (c *Copy) dropSourceCopy(file *sourcecopy.File) bool {
	if file == nil || !c.source.CompareAndSwap(file, nil) {
		return false
	}
	_ = c.RemoveMeta(disk.Source) // what stays goes once the copy is durable
	c.parent.Item.Changed()
	return true
}

// distrustSourceCopy has a damaged source copy fetched again.
func (c *Copy) distrustSourceCopy(file *sourcecopy.File, damage error) {
	if c.State() != Discarded && c.dropSourceCopy(file) {
		c.parent.NoteRepair("a damaged source copy is fetched again", 1, "cause", damage)
		c.parent.Item.Unsecured()
	}
}

// HasSourceCopy reports whether its file is still there, with its length.
func (c *Copy) HasSourceCopy() bool {
	file := c.source.Load()
	return file != nil && volume.Ask(c.Space.Volume, func() int64 { return c.Folder.MetaSize(disk.Source) }) == file.Bytes()
}

// CheckSourceCopy reads the source copy back, and gives it up if it is damaged.
func (c *Copy) CheckSourceCopy() {
	file := c.source.Load()
	if file == nil {
		return
	}
	if err := file.Check(); errors.Is(err, sourcecopy.ErrDamaged) {
		c.distrustSourceCopy(file, err)
	}
}

// FetchSourceCopy follows StartSourceCopy. It downloads what that lacks, and the gzip windows that its
// reading needs. It ends early if the job has read everything meanwhile.
func (c *Copy) FetchSourceCopy(ctx context.Context) error {
	c.unwritten.setSecuring(true)
	defer c.unwritten.setSecuring(false)
	if err := c.inQueue(ctx, c.fetchWindows); err != nil {
		return err
	}
	for {
		file := c.source.Load()
		if file == nil || file.Whole() || c.State() != Partial {
			return nil
		}
		yield := c.parent.Origin.BeginSecuring()
		err := c.inQueue(ctx, func(ctx context.Context, src remote.FS) error { return c.fetchRange(ctx, src, file) })
		if err == nil && !file.Whole() {
			err = yield(ctx)
		}
		if disk.IsFault(err) && !disk.IsExhaustion(err) && !disk.IsHung(err) {
			c.dropSourceCopy(file)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Copy) inQueue(ctx context.Context, fetch func(context.Context, remote.FS) error) error {
	leave, err := c.parent.Origin.Enter(ctx, queue.Kind{Priority: queue.Secure, Buffers: 1})
	if err != nil {
		return err
	}
	defer leave()
	return c.Space.Volume.Change(ctx, func(ctx context.Context) error {
		return c.parent.Origin.Do(ctx, func(src remote.FS) error { return fetch(ctx, src) })
	})
}

// fetchRange reads one range, and confirms it by one look at the source.
func (c *Copy) fetchRange(ctx context.Context, src remote.FS, file *sourcecopy.File) error {
	to, err := file.Append()
	if err != nil {
		return err
	}
	defer to.Close()
	archive := c.parent.Spec.Source
	length := min(c.parent.Origin.SecuringRange(), archive.Size-to.Position())
	body, err := src.ReadRange(ctx, archive, to.Position(), length)
	if err != nil {
		return err
	}
	defer body.Close()
	buffer := make([]byte, min(stepBytes, length))
	for ; length > 0; length -= stepBytes {
		began := time.Now()
		step := buffer[:min(stepBytes, length)]
		if _, err := io.ReadFull(body, step); err != nil {
			return err
		}
		if _, err := to.Write(step); err != nil {
			return err
		}
		if err := c.parent.Origin.GiveWay(ctx, time.Since(began)); err != nil {
			return err
		}
	}
	if err := src.Verify(ctx, archive); err != nil {
		return err
	}
	return to.Confirm()
}

// fetchWindows copies the published index. It need not be trusted, since the table in memory has each
// window's checksum. Nor need it exist: a miss then inflates the source copy from its start.
func (c *Copy) fetchWindows(ctx context.Context, src remote.FS) error {
	p := c.parent
	c.fetchingWindows.Lock()
	defer c.fetchingWindows.Unlock()
	if !p.Spec.Format().HasWindows() || c.windowBytes.Load() > 0 {
		return nil
	}
	info, err := p.Trust.Find(ctx, src, p.Spec.Source, sidecar.Index)
	if info != nil && err == nil {
		err = c.Space.SpendBeside(ctx, disk.FileRoom(info.Size), func(ctx context.Context) error { return c.copyWindows(ctx, src, *info) })
		c.measureWindows()
	}
	if ctx.Err() != nil || errors.Is(err, remote.ErrUnavailable) || errors.Is(err, remote.ErrCredentials) {
		return err
	}
	return nil
}

func (c *Copy) copyWindows(ctx context.Context, src remote.FS, index remote.Info) error {
	body, err := src.ReadRange(ctx, index, 0, index.Size)
	if err != nil {
		return err
	}
	defer body.Close()
	return c.Folder.WriteMeta(disk.Windows, func(w io.Writer) error {
		_, err := io.Copy(w, body)
		return err
	})
}
