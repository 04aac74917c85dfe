package heap

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func awaitPercent(t *testing.T, least, most uint64) {
	t.Helper()
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		runtime.GC()
		metrics.Read(sample)
		if got := sample[0].Value.Uint64(); least <= got && got <= most {
			return
		}
	}
	t.Fatalf("GOGC is %d, want %d to %d", sample[0].Value.Uint64(), least, most)
}

func TestOnlyAHeapWithPointersMayDouble(t *testing.T) {
	t.Setenv("GOGC", "")
	Pace()
	bytes := make([]byte, smallHeap)
	awaitPercent(t, 5, 10)
	runtime.KeepAlive(bytes)

	pointers := make([]*byte, smallHeap/8)
	awaitPercent(t, goDefault, goDefault)
	runtime.KeepAlive(pointers)
}

func TestASmallHeapIsLeftToGo(t *testing.T) {
	for _, live := range []uint64{0, 1 << 20, smallHeap / 2} {
		if got := percent(live, 0); got != goDefault {
			t.Errorf("%d live bytes give GOGC=%d", live, got)
		}
	}
}
