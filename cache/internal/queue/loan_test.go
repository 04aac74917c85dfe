package queue

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestFetchesShareWhatIndexesLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(128 << 20)
		q.Lend(1 << 30)
		stall(t.Context(), q, Kind{Buffers: 1}, 0, 100)
		check.Equal(t, "fetches beside the largest loan", len(q.byItem), 14)
		q.Lend(0)
		check.Equal(t, "fetches once it is paid back", len(q.byItem), 28)
	})
}

func TestALoanBesideStalledFetchesStopsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(128 << 20)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		stall(ctx, q, Kind{User: "stalled", Buffers: 1}, 0, 100)
		q.Lend(q.Lendable())
		_, err := q.Enter(ctx, Kind{User: "other", Pass: true, Buffers: PassBuffers}, 9999)
		check.OK(t, err)
	})
}

func TestTheSmallestBudgetLendsNothing(t *testing.T) {
	q := New(minBuffers * bufferBytes)
	q.Lend(q.Lendable())
	check.Equal(t, "free buffers", q.free, minBuffers)
}
