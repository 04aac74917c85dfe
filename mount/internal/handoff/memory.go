package handoff

import (
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// MaxBackground lets many slow fetches wait without stalling other reads. The kernel's default is 12.
	MaxBackground = 1024
	// SlotCount is how many of the kernel's requests can be in flight.
	SlotCount = 2 * MaxBackground
	// MaxWrite is the largest write for which the kernel will read a request into a slot.
	MaxWrite = 4096
	slotSize = 8192

	// MaxCrashes is how often a request may be in flight when a server crashes, before it is refused.
	MaxCrashes = 2
)

// Memory is what the keeper holds and each server maps. A request of the kernel is read straight into a
// slot and stays there until it is answered, so the next server finds what the last one left.
type Memory struct {
	Slots [SlotCount]Slot

	_        uint32 // unused, and keeps what follows in its place
	Draining atomic.Uint32
	// Replacements counts the servers after the first, whatever they were started for.
	Replacements atomic.Uint32
	// Used counts the slots that have ever been handed out. The others' pages need not exist.
	Used   atomic.Uint32
	LastID atomic.Uint64

	InitLength  uint32
	InitPending uint32    // 1 until the INIT request has been answered
	Init        [512]byte // the INIT request, for each new server
	// Crashes counts, for each slot, the crashes that its request has been in flight for.
	Crashes [SlotCount]uint8

	// PulsesLeft is how many the server may still miss. 0 means that it is not watched.
	PulsesLeft atomic.Uint32
	// Failures counts the servers that ended without being asked to, or hung.
	Failures atomic.Uint32

	// The keeper of an older release knows nothing of what follows.

	Calls Calls
	// Interrupted names, for each slot, the last request in it whose caller has had a signal.
	Interrupted [SlotCount]atomic.Uint64
	// Finished is ExitFinished for a keeper that is not the server's parent.
	Finished atomic.Uint32
	// CleanedUp keeps a late stand-in away from paths that may be a newer mount's.
	CleanedUp atomic.Uint32
	specAt    atomic.Uint32
}

// Slot starts with the request's length, as the kernel writes it. 0 means free.
type Slot struct {
	Length atomic.Uint32
	_      [slotSize - 4]byte
}

// Bytes returns the whole slot.
func (s *Slot) Bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(s)), slotSize) }

// CreateMemory is for a keeper.
func CreateMemory() (*os.File, *Memory, error) {
	fd, err := unix.MemfdCreate("yarnfs-requests", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, fmt.Errorf("memfd_create: %w", err)
	}
	f := os.NewFile(uintptr(fd), "slots")
	m, err := resetMemory(f)
	return f, m, err
}

// resetMemory maps the memory, and cuts off the report of a crash. The file is sparse, so its size costs nothing.
func resetMemory(f *os.File) (*Memory, error) {
	if err := f.Truncate(crashReportAt); err != nil {
		return nil, err
	}
	return OpenMemory(f)
}

// OpenMemory maps the memory as it is.
func OpenMemory(f *os.File) (*Memory, error) {
	mapped, err := unix.Mmap(int(f.Fd()), 0, int(unsafe.Sizeof(Memory{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map the request slots: %w", err)
	}
	return (*Memory)(unsafe.Pointer(&mapped[0])), nil
}

// CountLostServer is for a keeper that finds that the last server has died together with its keeper.
func (m *Memory) CountLostServer() {
	m.Failures.Add(1)
	m.Replacements.Add(1)
}

// Reloads counts the replacements that no failure has caused. It is derived, because the keeper of an
// older release stores no such count.
func (m *Memory) Reloads() int { return max(0, int(m.Replacements.Load())-int(m.Failures.Load())) }

// BlameRequests is for the keeper. It counts a crash against each request of the kernel that is in flight.
func (m *Memory) BlameRequests() {
	for i := range m.Used.Load() {
		if m.Slots[i].Length.Load() != 0 && m.Crashes[i] < MaxCrashes {
			m.Crashes[i]++
		}
	}
}
