package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// BlockBytes is the unit in which the usual file systems allocate. Estimates use it, and a Survey corrects them.
const BlockBytes = 4 << 10

// ballastFile takes up the room that has been promised and is not yet written, so that no other program can.
const ballastFile = "promised"

// Room is what files take of a disk.
type Room struct{ Bytes, Inodes int64 }

// Plus adds other.
func (r Room) Plus(other Room) Room { return Room{r.Bytes + other.Bytes, r.Inodes + other.Inodes} }

// Beyond returns what r has more than other, which is never negative.
func (r Room) Beyond(other Room) Room {
	return Room{max(r.Bytes-other.Bytes, 0), max(r.Inodes-other.Inodes, 0)}
}

// IsZero reports whether it is no room at all.
func (r Room) IsZero() bool { return r == Room{} }

func (r Room) String() string {
	if r.Inodes <= 1 {
		return humanize.IBytes(uint64(r.Bytes))
	}
	return fmt.Sprintf("%s in %d files", humanize.IBytes(uint64(r.Bytes)), r.Inodes)
}

// RoundUp returns the bytes of whole blocks.
func RoundUp(bytes int64) int64 { return (bytes + BlockBytes - 1) / BlockBytes * BlockBytes }

// FileRoom returns the room of one file.
func FileRoom(size int64) Room { return Room{RoundUp(size), 1} }

// Space is that of a disk's file system.
type Space struct {
	diskhealth.Space
	FreeInodes, Inodes int64
}

// Space asks the file system.
func (d *Disk) Space() (Space, error) {
	st, err := d.statfs()
	if st.Files == 0 { // it makes inodes as it needs them, like btrfs
		st.Files, st.Ffree = math.MaxInt32, math.MaxInt32
	}
	return Space{diskhealth.SpaceOf(&st), int64(min(st.Ffree, math.MaxInt32)), int64(min(st.Files, math.MaxInt32))}, err
}

// Ballast returns the bytes that SetBallast has taken up, for this server or an earlier one.
func (d *Disk) Ballast() int64 {
	info, err := d.root.Lstat(ballastFile)
	if err != nil {
		return 0
	}
	return info.Size()
}

// SetBallast takes up or frees room. It takes none on a file system that cannot allocate without writing.
func (d *Disk) SetBallast(bytes int64) error {
	f, err := d.root.OpenFile(ballastFile, os.O_WRONLY|os.O_CREATE|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	before, err := f.Seek(0, io.SeekEnd)
	if err != nil || bytes <= before {
		return cmp.Or(err, f.Truncate(bytes))
	}
	err = withFD(f, func(fd int) error { return unix.Fallocate(fd, 0, before, bytes-before) })
	if err == nil || errors.Is(err, unix.EOPNOTSUPP) {
		return nil
	}
	return errors.Join(err, f.Truncate(before)) // a failed call keeps what it got
}
