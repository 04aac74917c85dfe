package origin

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestBandwidthIsSharedEquallyBetweenUsers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const mib = 1 << 20
		b := NewBandwidth(10 * mib)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		var fetches sync.WaitGroup
		var got [2]atomic.Int64
		for user, count := range []int{16, 1} {
			for range count {
				fetches.Go(func() {
					p := make([]byte, mib)
					read := func() (int, error) { return b.read(ctx, fmt.Sprint(user), endless{}, p) }
					for n, err := read(); err == nil; n, err = read() {
						got[user].Add(int64(n))
					}
				})
			}
		}
		fetches.Wait()
		for user := range got {
			if bytes := got[user].Load(); bytes < 49*mib || bytes > 51*mib {
				t.Errorf("user %d got %d bytes of 100 MiB", user, bytes)
			}
		}
	})
}
