package indexes

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// attempt is work that has asked for its memory.
type attempt struct {
	granted atomic.Bool
	end     func()
}

func try(ctx context.Context, b *Budget, user string, purpose Purpose, bytes int64) *attempt {
	w, end := b.Begin(ctx, user, purpose)
	a := &attempt{end: end}
	go func() { a.granted.Store(w.Reserve(bytes) == nil) }()
	synctest.Wait()
	return a
}

func (a *attempt) runs() bool {
	synctest.Wait()
	return a.granted.Load()
}

func TestWorkPastTheLimitTakesTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, ctx := newBudget(), t.Context()
		fits := try(ctx, b, "bob", Building, limit)
		first := try(ctx, b, "bob", Building, limit)
		second := try(ctx, b, "bob", Building, limit)
		check.Equal(t, "the work that fits, and the first past it", fits.runs() && first.runs(), true)
		check.Equal(t, "the second past it", second.runs(), false)

		check.Equal(t, "another user's", try(ctx, b, "alice", Building, limit).runs(), true)
		check.Equal(t, "the same user's load", try(ctx, b, "bob", Loading, limit).runs(), true)
		first.end()
		check.Equal(t, "the second, in its turn", second.runs(), true)
	})
}

func TestOnlyALittleSmallWorkSkipsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, ctx := newBudget(), t.Context()
		try(ctx, b, "bob", Building, 2*limit)
		for n, want := range []bool{true, true, false} {
			check.Equal(t, fmt.Sprint("small work ", n), try(ctx, b, "bob", Building, smallWork).runs(), want)
		}
	})
}

func TestFewUsersHaveOversizedWorkAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, ctx := newBudget(), t.Context()
		var running *attempt
		for user := range maxOversized {
			running = try(ctx, b, fmt.Sprint(user), Building, 2*limit)
		}
		late := try(ctx, b, "late", Building, 2*limit)
		check.Equal(t, "one more", late.runs(), false)
		running.end()
		check.Equal(t, "one more, after another has ended", late.runs(), true)
	})
}

func TestWorkThatIsStuckGivesUpItsTurnWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget()
		gate, shut := context.WithCancel(t.Context())
		stuck, end := b.Begin(gate, "bob", Loading)
		check.OK(t, stuck.Reserve(2*limit))
		next := try(t.Context(), b, "bob", Loading, 2*limit)
		check.Equal(t, "the next, at first", next.runs(), false)
		shut()
		check.Equal(t, "the next", next.runs(), true)

		check.Error(t, stuck.Reserve(3*limit), context.Canceled)
		end()
		check.Equal(t, "bytes", b.Bytes(), 2*limit)
	})
}

// A deadlock would end the test, since all of its goroutines would then be blocked.
func TestWorkThatGrowsAlwaysEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget()
		var all sync.WaitGroup
		for n := range uint64(200) {
			all.Go(func() {
				random := rand.New(rand.NewPCG(n, 0))
				w, end := b.Begin(t.Context(), fmt.Sprint(n%5), Building)
				defer end()
				for total := int64(0); total < 2*limit && random.IntN(10) > 0; {
					total += random.Int64N(limit / 4)
					if err := w.Reserve(total); err != nil {
						t.Error(err)
					}
					time.Sleep(time.Duration(random.IntN(100)))
				}
			})
		}
		all.Wait()
		check.Equal(t, "bytes", b.Bytes(), 0)
		check.Equal(t, "lanes", len(b.lanes), 0)
	})
}
