package block

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/erasure"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

const cell = 16

func policy(data, parity int) *erasure.Policy {
	return &erasure.Policy{Codec: "rs", Data: data, Parity: parity, CellSize: cell}
}

// withFakeClock is synctest.Test on one processor. These tests sleep for no time in several goroutines, and
// Go 1.26's race detector crashes if two goroutines of a bubble fire timers that are already due at once.
func withFakeClock(t *testing.T, test func(*testing.T)) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, test)
}

func TestRandomRangesUnderEveryPatternOfLosses(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 1))
		for _, p := range []*erasure.Policy{policy(3, 2), policy(6, 3)} {
			for losses := range uint(1) << p.Units() {
				if bits.OnesCount(losses) > p.Parity {
					continue
				}
				faults := make([]fault, p.Units())
				for unit := range faults {
					faults[unit] = fault(losses>>unit&1) * (refuses + fault(random.IntN(int(slow))))
				}
				c := newClient()
				b, nodes, data := newBlock(1+random.IntN(3*p.Data*cell), p, faults...)
				check.OK(t, b.Check())
				for range 4 {
					offset := random.Int64N(b.Size)
					wantRange(t, c, nodes, b, data, offset, 1+random.Int64N(b.Size-offset))
				}
				wantRange(t, c, nodes, b, data, 0, b.Size)
			}
		}
	})
}

func TestOnlyTheCellsOfARangeAreAsked(t *testing.T) {
	for name, tc := range map[string]struct {
		faults []fault
		want   map[string]int64
	}{
		"all sound": {[]fault{sound, sound, sound, sound, sound}, map[string]int64{"node0": 2, "node1": 3}},
		"one lost":  {[]fault{sound, unlisted, sound, sound, sound}, map[string]int64{"node0": 2 + 3, "node2": 3, "node3": 3}},
	} {
		b, nodes, data := newBlock(10*cell, policy(3, 2), tc.faults...)
		wantRange(t, newClient(), nodes, b, data, cell-2, 5)
		if !maps.Equal(nodes.asked, tc.want) {
			t.Errorf("%s: asked for %v, want %v", name, nodes.asked, tc.want)
		}
	}
}

func TestARebuildUsesTheCellsThatTheRangeNeedsAnyway(t *testing.T) {
	b, nodes, data := newBlock(6*cell, policy(3, 2), sound, unlisted, sound, sound, sound)
	wantRange(t, newClient(), nodes, b, data, 0, b.Size)
	check.Equal(t, "requests for two rows", nodes.requests, 6)
}

func TestSlowDataNodesAreOutrunAndThenPassedOver(t *testing.T) {
	for name, tc := range map[string]struct {
		policy *erasure.Policy
		faults []fault
		waits  time.Duration
	}{
		"a replica": {nil, []fault{silent, sound}, threshold},
		"a unit":    {policy(3, 2), []fault{silent, sound, sound, sound, sound}, threshold},
		"two units": {policy(3, 2), []fault{silent, silent, sound, sound, sound}, 2 * threshold},
	} {
		withFakeClock(t, func(t *testing.T) {
			c, began := newClient(), time.Now()
			b, nodes, data := newBlock(9*cell, tc.policy, tc.faults...)
			wantRange(t, c, nodes, b, data, 1, 5)
			asked := nodes.asked["node0"]
			wantRange(t, c, nodes, b, data, 0, b.Size)
			check.Equal(t, name+": the virtual wait", time.Since(began), tc.waits)
			check.Equal(t, name+": bytes asked of the slow one", nodes.asked["node0"], asked)

			// It is better than none.
			nodes.faults = map[string]fault{address(len(tc.faults) - 1): refuses, "node3": refuses}
			wantRange(t, c, nodes, b, data, 0, b.Size)
		})
	}
}

func TestHedgesAreFewWhenAllUnitsAreSlow(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		const reads, slots, rebuild = 12, 4, 4
		c := newClient()
		b, nodes, data := newBlock(9*cell, policy(3, 2), slow, slow, slow, slow, slow)
		var readers sync.WaitGroup
		for range reads {
			readers.Go(func() { wantRange(t, c, nodes, b, data, 1, 5) })
		}
		readers.Wait()
		check.Equal(t, "requests", nodes.requests, reads+slots*rebuild)
	})
}

func TestTooManyLossesAreAnErrorAndNeverWrongBytes(t *testing.T) {
	for _, trouble := range []fault{refuses, corrupt, unlisted} {
		for p, faults := range map[*erasure.Policy][]fault{nil: {trouble, trouble}, policy(3, 2): {sound, trouble, trouble, sound, trouble}} {
			b, nodes, data := newBlock(9*cell, p, faults...)
			got, err := readRange(t, newClient(), nodes, b, 1, b.Size-1)
			failures, curable := errors.AsType[Error](err)
			if !curable || failures.Corrupt() != (trouble == corrupt) || !bytes.HasPrefix(data[1:], got) {
				t.Errorf("%v with %v gave %d bytes and %v", p, faults, len(got), err)
			}
			check.Equal(t, "the NameNode's word refuses the block", b.Check() != nil, trouble == unlisted)
		}
	}
}

func TestProbeNeedsAsManyUnitsAsARead(t *testing.T) {
	for _, tc := range []struct {
		size   int
		faults []fault
		proven bool
	}{
		{9 * cell, []fault{silent, sound, refuses, sound, sound}, true},
		{9 * cell, []fault{sound, refuses, silent, sound, refuses}, false},
		{cell, []fault{refuses, unlisted, unlisted, refuses, sound}, true},
		{cell + 1, []fault{refuses, refuses, sound, refuses, sound}, false},
	} {
		withFakeClock(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			b, nodes, _ := newBlock(tc.size, policy(3, 2), tc.faults...)
			if err := Probe(ctx, nodes, b, false); (err == nil) != tc.proven {
				t.Errorf("%d bytes with %v: %v", tc.size, tc.faults, err)
			}
		})
	}
}

func locatedGroup() wire.Message {
	id := wire.Message{}.WithText(idPool, "pool").WithUint(idNumber, 1600).WithUint(idSize, 5*cell)
	return wire.Message{}.WithBytes(blockID, id).WithBytes(blockNodes, nil).WithBytes(blockUnits, []byte{1}).WithBytes(blockUnitTokens, nil)
}

func TestAUnitIsNeverTakenForAReplica(t *testing.T) {
	_, err := Parse(locatedGroup(), nil, false)
	check.Error(t, err, errMalformed)
}

func TestAGroupWithAUnitOnAFailedDiskIsRead(t *testing.T) {
	padded := locatedGroup().WithBytes(blockUnits, []byte{1, 0}).WithBytes(blockUnitTokens, nil)
	b, err := Parse(padded, policy(3, 2), false)
	check.OK(t, err)
	check.Equal(t, "replicas", len(b.Replicas), 1)
	check.Equal(t, "the unit's id", b.Replicas[0].Block.Uint(idNumber), 1601)
}

func TestACorruptBlockIsRefused(t *testing.T) {
	b, err := Parse(wire.Message{}.WithBytes(blockNodes, nil).WithUint(blockCorrupt, 1), nil, false)
	check.OK(t, err)
	check.Error(t, b.Check(), nil, "corrupt")
}

func FuzzLocatedBlock(f *testing.F) {
	f.Add([]byte(locatedGroup()))
	f.Fuzz(func(t *testing.T, message []byte) {
		b, err := Parse(message, policy(3, 2), false)
		if err != nil {
			return
		}
		_ = b.Check()
		for _, replica := range b.Replicas {
			if size := replica.Block.Uint(idSize); replica.Unit > 4 || size > uint64(b.Size) {
				t.Errorf("unit %d has %d bytes of %d", replica.Unit, size, b.Size)
			}
		}
	})
}
