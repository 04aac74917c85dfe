// Package heap keeps the garbage of a server in proportion to the cost of collecting it.
//
// Go lets the heap double between collections, since a collection takes longer the more there is. But indexes
// and buffers have no pointers, and cost a collection nothing. Doubling those would only waste memory.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

const (
	// smallHeap is the size up to which a heap may double whatever it holds, as that of usual jobs does.
	smallHeap = 128 << 20
	goDefault = 100
)

// paced belongs to the process, as the collector does.
var paced atomic.Bool

// Pace sets the collector's goal anew after each collection, for the rest of the process. It does nothing
// if the operator has set GOGC.
func Pace() {
	if os.Getenv("GOGC") == "" && !paced.Swap(true) {
		afterCollection(goDefault)
	}
}

func afterCollection(current int) {
	// It has a pointer, so that it shares its allocation with nothing that lives on.
	type sentinel struct{ _ *byte }
	runtime.AddCleanup(new(sentinel), adjust, current)
}

func adjust(current int) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(samples)
	next := percent(samples[0].Value.Uint64(), samples[1].Value.Uint64())
	if next != current {
		debug.SetGCPercent(next)
	}
	afterCollection(next)
}

// percent is the garbage to allow, as a part of the live heap.
func percent(live, scanned uint64) int {
	garbage := max(smallHeap-min(live, smallHeap), scanned*3/2, live/12)
	return int(min(goDefault, 100*garbage/max(live, 1)))
}
