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
	if 8*part.used >= 7*len(part.slots) {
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

func (s *hashSet) grow(old []uint64) ([]uint64, error) {
	size := len(old)*3/2 + 8
	// The last step goes no further than the limit needs, with a little more since the parts fill unevenly.
	if enough := s.most / setParts * 7 / 6; enough >= len(old)+8 {
		size = min(size, enough)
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
