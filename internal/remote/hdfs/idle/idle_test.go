package idle

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestPoolDiscardsEachThingOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		discarded := make(chan int, 10)
		s := New(2, time.Minute, func(n int) { discarded <- n })
		s.Put(1) // pushed out by 3
		s.Put(2) // expires
		s.Put(3) // taken
		if n, _ := s.Take(func(int) bool { return true }); n != 3 {
			t.Errorf("took %d, which is not the newest", n)
		}
		time.Sleep(time.Hour)
		s.Put(4)
		s.Close()
		s.Put(5)
		time.Sleep(time.Hour)
		synctest.Wait()
		close(discarded)
		var got []int
		for n := range discarded {
			got = append(got, n)
		}
		if !slices.Equal(got, []int{1, 2, 4, 5}) {
			t.Errorf("discarded %v", got)
		}
	})
}
