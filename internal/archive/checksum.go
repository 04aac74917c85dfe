package archive

import (
	"cmp"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

// splitMember is a large stored zip member. Its one CRC covers several chunks.
type splitMember struct {
	file filetree.ID
	crc  uint32
}

// SplitMembers yields the zip members that span several chunks. Extract cannot check their CRCs.
func (ix *Index) SplitMembers() iter.Seq[filetree.ID] {
	return func(yield func(filetree.ID) bool) {
		for _, member := range ix.splits {
			if !yield(member.file) {
				return
			}
		}
	}
}

// findSplit searches by the file's first extent. validate has checked that the members are in that order.
func (ix *Index) findSplit(file filetree.ID) (int, bool) {
	i, found := slices.BinarySearchFunc(ix.splits, ix.record(file).first, func(m splitMember, extent uint32) int {
		return cmp.Compare(ix.record(m.file).first, extent)
	})
	return i, found && ix.splits[i].file == file
}

// IsSplit reports whether SplitMembers yields this file.
func (ix *Index) IsSplit(file filetree.ID) bool {
	_, found := ix.findSplit(file)
	return found
}

// CheckSplit checks the CRC of a split member, given the sum that Sink.Done received for each chunk.
func (ix *Index) CheckSplit(file filetree.ID, sum func(chunk int) uint32) error {
	var crc uint32
	first, end := ix.Covering(file, 0, maxOffset)
	for n := first; n < end; n++ {
		crc = shiftCRC(crc, ix.chunks.at(n).size) ^ sum(n)
	}
	if i, _ := ix.findSplit(file); crc != ix.splits[i].crc {
		return inMember(ix.Path(file), badCRC(crc, ix.splits[i].crc))
	}
	return nil
}

func badCRC(got, want uint32) error { return corruptf("CRC is %08x, expected %08x", got, want) }

// shiftCRC multiplies crc by x^(8*length), so that
// CRC(a+b) = shiftCRC(CRC(a), len(b)) ^ CRC(b).
func shiftCRC(crc uint32, length int64) uint32 {
	power := uint32(1) << (31 - 8) // x^8; the highest bit stands for x^0
	for ; length > 0; length >>= 1 {
		if length&1 != 0 {
			crc = multiplyCRC(crc, power)
		}
		power = multiplyCRC(power, power)
	}
	return crc
}

// multiplyCRC multiplies two polynomials modulo the CRC's own.
func multiplyCRC(a, b uint32) uint32 {
	var product uint32
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.IEEE*(b&1)
	}
	return product
}
