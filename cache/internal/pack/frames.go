package pack

import (
	"hash/crc32"
	"slices"
	"sync"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

// pageBytes is the unit in which a read of the pack is checked.
const pageBytes = 4 << 10

var frameBuffers = sync.Pool{New: func() any { return new([startpack.FrameSize]byte) }}

func pageSums(content []byte) *[]uint32 {
	var sums []uint32
	for page := range slices.Chunk(content, pageBytes) {
		sums = append(sums, crc32.ChecksumIEEE(page))
	}
	return &sums
}

// store runs behind the volume's gate.
func (f *packFile) store(frame int, content []byte) error {
	if _, err := f.handle.WriteAt(content, f.start+int64(frame)*startpack.FrameSize); err != nil {
		return err
	}
	if _, err := f.handle.WriteAt([]byte{1}, f.flagsAt()+int64(frame)); err != nil {
		return err
	}
	f.sums[frame].Store(pageSums(content))
	close(f.written[frame])
	return nil
}

// await reports whether a frame is in the file, for which it waits if that is on its way.
func (f *packFile) await(frame int) bool {
	return background.IsClosed(f.written[frame]) || f.download != nil && f.download.await(f.written[frame])
}

// readAt fills p and reports true, if the pack has all of it. It waits for frames that are on their way.
func (f *packFile) readAt(file filetree.ID, p []byte, offset int64) (bool, error) {
	sections := f.places.Find(startpack.Range{File: uint32(file), Offset: offset, Length: int64(len(p))})
	for _, section := range sections {
		for at, end := section.At, section.At+section.Length; at < end; {
			frame := int(at / startpack.FrameSize)
			if !f.await(frame) {
				return false, nil
			}
			n := min(end, int64(frame+1)*startpack.FrameSize) - at
			if err := f.readFrame(frame, p[:n], at%startpack.FrameSize); err != nil {
				return false, err
			}
			p = p[n:]
			at += n
		}
	}
	return sections != nil, nil
}

// readFrame fills p from a frame that has been written, and checks the pages that it takes. The frame of an
// earlier server is first checked whole.
func (f *packFile) readFrame(frame int, p []byte, offset int64) error {
	frameStart := int64(frame) * startpack.FrameSize
	from, to := int64(0), min(startpack.FrameSize, f.Size()-frameStart)
	sums := f.sums[frame].Load()
	if sums != nil {
		from, to = offset/pageBytes*pageBytes, min(to, (offset+int64(len(p))+pageBytes-1)/pageBytes*pageBytes)
	}
	buffer := frameBuffers.Get().(*[startpack.FrameSize]byte)
	content := buffer[:to-from]
	if err := f.readFile(content, f.start+frameStart+from); err != nil {
		return err // without the buffer, which a read that hangs may still fill
	}
	defer frameBuffers.Put(buffer)
	found := pageSums(content)
	if sums == nil && f.Intact(frame, content) {
		f.sums[frame].Store(found)
	} else if sums == nil || !slices.Equal(*found, (*sums)[from/pageBytes:][:len(*found)]) {
		return startpack.ErrCorrupt
	}
	copy(p, content[offset-from:])
	return nil
}

func (f *packFile) readFile(p []byte, offset int64) error {
	if disk.ReadCached(f.handle, p, offset) {
		return nil
	}
	return f.volume.Look(func() error {
		_, err := f.handle.ReadAt(p, offset)
		return err
	})
}

// check reads back the frames that have been written.
func (f *packFile) check() error {
	content := make([]byte, startpack.FrameSize)
	for frame, written := range f.written {
		if !background.IsClosed(written) {
			continue
		}
		length := min(startpack.FrameSize, f.Size()-int64(frame)*startpack.FrameSize)
		if err := f.readFrame(frame, content[:length], 0); err != nil {
			return err
		}
	}
	return nil
}
