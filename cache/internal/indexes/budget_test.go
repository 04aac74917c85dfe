package indexes

import (
	"runtime"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

const (
	mib   = 1 << 20
	limit = 64 * mib
)

// index is too large to share its allocation with another value, which would keep it from being freed.
type index [64]byte

func newBudget() *Budget { return New(limit, func(int64) {}) }

func never() bool { return false }

// put keeps so many indexes, a tick apart.
func put(b *Budget, user string, count int, bytes int64) (all []*Kept[index]) {
	for range count {
		k := new(Kept[index])
		k.Put(b, new(index), Charge{User: user, Bytes: bytes, Obsolete: never})
		all = append(all, k)
		b.now.Add(1)
	}
	return all
}

// pattern has a k for each index that is kept. It does not count as a use.
func pattern(all ...*Kept[index]) (text string) {
	for _, k := range all {
		if k.current.Load() != nil {
			text += "k"
		} else {
			text += "-"
		}
	}
	return text
}

func TestTheIndexIdleLongestMakesRoom(t *testing.T) {
	b := newBudget()
	all := put(b, "alice", 4, limit/4)
	all[0].Get(b)
	all = append(all, put(b, "alice", 1, limit/4)...)
	check.Equal(t, "kept", pattern(all...), "k-kkk")
	check.Equal(t, "bytes", b.Bytes(), limit)
}

func TestAUserWithinItsShareLosesNothing(t *testing.T) {
	b := newBudget()
	modest := put(b, "alice", 4, limit/8)
	greedy := put(b, "bob", 8, limit/8)
	check.Equal(t, "the modest user's", pattern(modest...), "kkkk")
	check.Equal(t, "the greedy user's", pattern(greedy...), "----kkkk")
}

func TestANewcomerTakesFromTheUserWhoHasMost(t *testing.T) {
	b := newBudget()
	most, less := put(b, "alice", 5, limit/8), put(b, "bob", 3, limit/8)
	newcomer := put(b, "carol", 2, limit/8)
	check.Equal(t, "of the user who had most", pattern(most...), "--kkk")
	check.Equal(t, "of the others", pattern(less...)+pattern(newcomer...), "kkkkk")
}

func TestAHugeIndexStaysOnlyWhileItIsUsed(t *testing.T) {
	b := newBudget()
	others := put(b, "alice", 2, mib)
	huge := put(b, "bob", 1, 3*limit)[0]
	jars := put(b, "bob", 3, mib)
	for range 3 * idleTicks {
		for _, k := range append(jars, huge, others[0], others[1]) {
			check.Equal(t, "an index in use is kept", k.Get(b) != nil, true)
		}
		b.Tick()
	}
	for range idleTicks {
		b.Tick()
	}
	check.Equal(t, "the huge one, once all are idle", pattern(huge), "-")
	check.Equal(t, "bytes", b.Bytes(), 5*mib)
}

func TestAnObsoleteIndexGoesOnceItIsIdle(t *testing.T) {
	var lent int64
	b := New(limit, func(bytes int64) { lent = bytes })
	var k Kept[index]
	k.Put(b, new(index), Charge{Bytes: mib, Obsolete: func() bool { return true }})
	for range idleTicks {
		b.Tick()
	}
	check.Equal(t, "lent at first", lent, mib)
	b.Tick()
	check.Equal(t, "kept", pattern(&k), "-")
	check.Equal(t, "lent", lent, 0)
}

func TestPuttingAgainChargesOnce(t *testing.T) {
	b := newBudget()
	k := put(b, "alice", 1, mib)[0]
	k.Put(b, k.Get(b), Charge{User: "bob", Bytes: mib, Obsolete: never})
	check.Equal(t, "bytes", b.Bytes(), mib)
	k.Drop(b)
	k.Drop(b)
	check.Equal(t, "bytes after Drop", b.Bytes(), 0)
	check.Equal(t, "users", len(b.byUser), 0)
}

func TestADroppedIndexIsFoundWhileItIsHeld(t *testing.T) {
	b := newBudget()
	k := put(b, "alice", 1, limit/2)[0]
	held := k.Get(b)
	b.Tick()
	put(b, "alice", 2, limit/2)
	runtime.GC()
	check.Equal(t, "kept", pattern(k), "-")
	check.Equal(t, "the last index", k.Last(b), held)
	runtime.GC()
	check.Equal(t, "the last index, once nobody holds it", k.Last(b), nil)
}
