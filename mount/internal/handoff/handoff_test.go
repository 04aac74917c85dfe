package handoff

import (
	"testing"
	"unsafe"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// A keeper of version 1 has these places compiled in.
func TestLayoutIsVersion1(t *testing.T) {
	var m *Memory
	const slots = 2048 * 8192
	check.Equal(t, "offsets", [...]uintptr{
		unsafe.Offsetof(m.Draining), unsafe.Offsetof(m.Replacements), unsafe.Offsetof(m.Used), unsafe.Offsetof(m.LastID),
		unsafe.Offsetof(m.InitLength), unsafe.Offsetof(m.InitPending), unsafe.Offsetof(m.Init), unsafe.Offsetof(m.Crashes),
		unsafe.Offsetof(m.PulsesLeft), unsafe.Offsetof(m.Failures),
	}, [...]uintptr{slots + 4, slots + 8, slots + 12, slots + 16, slots + 24, slots + 28, slots + 32, slots + 544, slots + 2592, slots + 2596})
	const calls = slots + 2600
	const marks = calls + 4096*8
	check.Equal(t, "later offsets", [...]uintptr{unsafe.Offsetof(m.Calls), unsafe.Offsetof(m.Interrupted), unsafe.Offsetof(m.Finished), unsafe.Offsetof(m.CleanedUp), unsafe.Offsetof(m.specAt)},
		[...]uintptr{calls, marks, marks + 2048*8, marks + 2048*8 + 4, marks + 2048*8 + 8})
	check.Equal(t, "the specs and the crash report lie behind the memory", unsafe.Sizeof(*m) < firstSpecAt, true)
}

func TestCallIsRefusedOnceAfterTwoCrashes(t *testing.T) {
	calls := new(Calls)
	begin := func(name string) bool {
		_, ok := calls.Begin(name)
		return ok
	}
	for i, crashed := range []bool{false, true, false, true} {
		check.Equal(t, "the call is served", begin("poison"), true)
		end, _ := calls.Begin("answered")
		end()
		check.Equal(t, "a call has reached the limit", calls.settle(crashed), i == 3)
	}
	check.Equal(t, "served", [3]bool{begin("answered"), begin("poison"), begin("poison")}, [3]bool{true, false, true})
}

func TestAnswerClearsACallsCrashes(t *testing.T) {
	calls := new(Calls)
	for range 3 {
		_, _ = calls.Begin("unlucky")
		check.Equal(t, "a call has reached the limit", calls.settle(true), false)
		end, _ := calls.Begin("unlucky")
		end()
	}
}
