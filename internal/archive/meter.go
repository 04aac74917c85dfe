package archive

const (
	// reserveStep spares Limits.Reserve a call for each entry.
	reserveStep = 256 << 10
	// maxUncounted is the memory that an archive or an index may take before all of it is known to be within
	// the limits. Finding that out takes a second reading, so it is enough for a million members.
	maxUncounted = 96 << 20
	// maxUncountedEntries calls the census sooner where entries are small, since it needs memory of its own.
	maxUncountedEntries = 1 << 20
)

// meter adds up the memory that the making or decoding of one index is about to take. It counts nothing
// as freed, since that is up to the garbage collector.
type meter struct {
	reserve         func(total int64) error
	taken, reserved int64
	// census, if set, holds the whole input against the limits, in little memory.
	census func() error
}

func (m *meter) take(bytes int64) error {
	m.taken += bytes
	if m.taken <= m.reserved {
		return nil
	}
	if m.taken > maxUncounted {
		if err := m.takeCensus(); err != nil {
			return err
		}
	}
	m.reserved = m.taken + reserveStep
	if m.reserve == nil {
		return nil
	}
	return m.reserve(m.reserved)
}

// takeCensus runs the census, unless that has been done.
func (m *meter) takeCensus() error {
	census := m.census
	if census == nil {
		return nil
	}
	m.census = nil
	return census()
}
