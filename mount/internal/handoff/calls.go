package handoff

import (
	"crypto/sha256"
	"encoding/binary"
	"io"
	"os"
	"runtime/debug"
	"sync/atomic"
)

// crashReportAt is where in the memory's file the Go runtime writes when a server crashes. So the next
// server can tell a crash from a kill, whatever the keeper's release.
const crashReportAt = 64 << 20

// The fields of an entry of Calls. Its other bits are those of the call's hash.
const (
	crashBits = 0x7f
	inFlight  = 0x80
)

// Calls remembers the calls on the control socket that were in flight when a server crashed. Their
// clients repeat them, so one that causes the crash would otherwise end server after server.
//
// Each call has one place, by its hash. If two meet there, one is forgotten, and may cost a crash more.
type Calls [4096]atomic.Uint64

// Begin notes a call. It reports false, once, for one that has been in flight for MaxCrashes. Do not
// defer end: a panic would run it before the crash.
func (c *Calls) Begin(name string) (end func(), ok bool) {
	sum := sha256.Sum256([]byte(name)) // a strong hash, since users choose the names
	hash := binary.LittleEndian.Uint64(sum[:]) &^ (inFlight | crashBits)
	place := &c[hash>>8%uint64(len(c))]
	entry := hash | inFlight
	if earlier := place.Load(); earlier&^(inFlight|crashBits) == hash {
		entry |= earlier
	}
	place.Store(entry)
	end = func() { place.CompareAndSwap(entry, 0) }
	if entry&crashBits >= MaxCrashes {
		end()
		return nil, false
	}
	return end, true
}

// settle ends the calls that the last server left in flight. It reports whether that has brought one to
// MaxCrashes.
func (c *Calls) settle(crashed bool) (refusing bool) {
	for i := range c {
		entry := c[i].Load()
		if entry&inFlight != 0 && crashed {
			entry++
			refusing = refusing || entry&crashBits == MaxCrashes
		}
		c[i].Store(entry &^ inFlight)
	}
	return refusing
}

// Crashed reports whether the last server has left the report of a crash in the memory's file.
func Crashed(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Size() > crashReportAt
}

// TakeOver is for a server. It maps the memory, and settles what the last server's end left there.
func TakeOver(f *os.File) (*Memory, error) {
	crashed := Crashed(f)
	m, err := resetMemory(f)
	if err != nil {
		return nil, err
	}
	if m.Calls.settle(crashed) {
		// That call is the likelier cause of the crashes, so other jobs' reads get one more try.
		for i, crashes := range m.Crashes {
			m.Crashes[i] = min(crashes, MaxCrashes-1)
		}
	}
	if _, err := f.Seek(crashReportAt, io.SeekStart); err != nil {
		return nil, err
	}
	return m, debug.SetCrashOutput(f, debug.CrashOptions{})
}
