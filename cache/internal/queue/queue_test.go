package queue

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestMemoryIsSharedEquallyBetweenUsers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(128 << 20)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		var fetches sync.WaitGroup
		var done [2]atomic.Int64
		var inUse atomic.Int64
		for user, count := range []int{300, 40} {
			for i := range count {
				fetches.Go(func() {
					for ctx.Err() == nil {
						release, err := s.Enter(ctx, Kind{User: fmt.Sprint(user), Buffers: 1}, uint64(user*1000+i))
						if err != nil {
							return
						}
						if inUse.Add(bufferBytes) > 128<<20 {
							t.Error("the budget is overdrawn")
						}
						time.Sleep(time.Duration(100+i%7) * time.Millisecond)
						inUse.Add(-bufferBytes)
						done[user].Add(1)
						release()
					}
				})
			}
			synctest.Wait() // the first user has all that it can get
		}
		fetches.Wait()
		if many, few := done[0].Load(), done[1].Load(); few < 200 || few*10 < many*8 {
			t.Errorf("the user with many fetches finished %d, and the one with few %d", many, few)
		}
		check.Equal(t, "free buffers at the end", s.free, 64)
	})
}

// stall takes what a kind can get for count fetches, and holds it until ctx ends.
func stall(ctx context.Context, s *Queue, kind Kind, firstItem, count int) {
	for i := range count {
		go func() { _, _ = s.Enter(ctx, kind, uint64(firstItem+i)) }()
	}
	synctest.Wait()
}

func TestStalledHostLeavesMemoryForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(128 << 20)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		for user := range 20 {
			stall(ctx, s, Kind{User: fmt.Sprint(user), Host: "stalled", Buffers: 1}, 100*user, 40)
		}
		_, err := s.Enter(ctx, Kind{User: "0", Host: "working", Pass: true, Buffers: PassBuffers}, 9999)
		check.OK(t, err)
	})
}

func TestStalledGuessesLeaveMemoryForTheItemsReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(128 << 20)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		for range 2 * PerItem {
			stall(ctx, s, Kind{Priority: Ahead, Buffers: 1}, 1, 1)
		}
		_, err := s.Enter(ctx, Kind{Buffers: 1}, 1)
		check.OK(t, err)
	})
}

func TestPassesLeaveMemoryForReads(t *testing.T) {
	for _, users := range []int{1, 20} {
		synctest.Test(t, func(t *testing.T) {
			s := New(128 << 20)
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			for user := range users {
				stall(ctx, s, Kind{User: fmt.Sprint(user), Pass: true, Buffers: PassBuffers}, 100*user, 16)
			}
			for range PerItem {
				_, err := s.Enter(ctx, Kind{User: "0", Buffers: 1}, 9999)
				check.OK(t, err)
			}
		})
	}
}

func TestFetchesGoByPriorityAndThenInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(bufferBytes)
		leave, err := q.Enter(t.Context(), Kind{User: "first", Buffers: 1}, 1)
		check.OK(t, err)
		var order []int
		for i, priority := range []Priority{Unpack, Ahead, Demand, Unpack, Demand} {
			go func() {
				if leave, err := q.Enter(t.Context(), Kind{Priority: priority, Buffers: 1}, 2); err == nil {
					order = append(order, i)
					leave()
				}
			}()
			synctest.Wait()
		}
		leave()
		synctest.Wait()
		check.Equal(t, "the order", fmt.Sprint(order), "[2 4 1 0 3]")
		check.Equal(t, "idle", q.Idle(), true)
	})
}

func TestItemAtItsLimitHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(128 << 20)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		kind := Kind{Buffers: 1}
		for range 2 * PerItem {
			stall(ctx, q, kind, 1, 1)
		}
		leave, err := q.Enter(ctx, kind, 2)
		check.OK(t, err)
		stall(ctx, q, kind, 100, 40) // more than the user's share, so the last of them wait
		before := len(q.byItem)
		leave()
		check.Equal(t, "items that fetch", len(q.byItem), before)
		check.Equal(t, "buffers of the item at its limit", q.byItem[1], PerItem)
	})
}

// The fill of many items is the case in which thousands wait. To show the cost without a clock, each
// waiting fetch is made unusable until it is first in its line.
func TestChoosingLooksOnlyAtTheFrontOfALine(t *testing.T) {
	q := New(128 << 20)
	var fetches []*fetch
	for item := range uint64(10_000) {
		fetches = append(fetches, &fetch{kind: Kind{Priority: Unpack, Buffers: 1}, item: item, granted: make(chan struct{})})
		q.add(fetches[item])
	}
	line := q.waiting[fetches[0].kind]
	for place := line.Front(); place != nil; place = place.Next() {
		place.Value = nil // a look at it panics
	}
	running := len(fetches) - line.Len()
	for i, f := range fetches {
		if next := i + running; next < len(fetches) {
			fetches[next].place.Value = fetches[next]
		}
		check.Equal(t, "the next fetch has been let in", background.IsClosed(f.granted), true)
		q.remove(f)
	}
	check.Equal(t, "idle", q.Idle(), true)
}
