package archive

const (
	// symlinkBit marks a symlink in a hashSet.
	symlinkBit = 1
	setParts   = 64
)

// hashSet takes about 10 bytes for each hash. It grows in parts, so that it never needs twice its size.
type hashSet struct {
	meter *meter
	most  int // hashes that it is expected to get
	parts [setParts]struct {
		slots []uint64 // 0 is empty
		used  int
	}
}

// add returns the hash's slot, which is valid until the next call.
func (s *hashSet) add(hash uint64) (slot *uint64, isNew bool, err error) {
	part := &s.parts[hash>>1%setParts]
	// A fuller part is slow to search, which is worth it only for the memory at the last size.
	if size := len(part.slots); 8*part.used >= 7*size || 3*part.used >= 2*size && size+8 <= s.enough() {
		if part.slots, err = s.grow(part.slots); err != nil {
			return nil, false, err
		}
	}
	slot = slotFor(part.slots, hash)
	isNew = *slot == 0
	if isNew {
		*slot = hash
		part.used++
	}
	return slot, isNew, nil
}

// enough is the size of a part at the limit, with a little more since the parts fill unevenly.
func (s *hashSet) enough() int { return s.most / setParts * 7 / 6 }

func (s *hashSet) grow(old []uint64) ([]uint64, error) {
	size := len(old)*3/2 + 8
	if s.enough() >= len(old)+8 { // the last step goes no further than the limit needs
		size = min(size, s.enough())
	}
	if err := s.meter.take(sizeOf[uint64](size - len(old))); err != nil {
		return old, err
	}
	slots := make([]uint64, size)
	for _, h := range old {
		if h != 0 {
			*slotFor(slots, h&^symlinkBit) = h
		}
	}
	return slots, nil
}

func slotFor(slots []uint64, hash uint64) *uint64 {
	at := int(hash >> 32 * uint64(len(slots)) >> 32)
	for slots[at] != 0 && slots[at]&^symlinkBit != hash {
		at = nextSlot(at, len(slots))
	}
	return &slots[at]
}
