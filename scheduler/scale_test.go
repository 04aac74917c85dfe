package scheduler

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"sync"
	"testing"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/httpd"
)

// BenchmarkHeartbeat shows that a heartbeat costs the same in a cluster of any size. It counts the
// client's side too, and leaves out the memory of each node's own connection.
func BenchmarkHeartbeat(b *testing.B) {
	for _, count := range []int{100, 10_000} {
		b.Run(fmt.Sprint(count, "nodes"), func(b *testing.B) {
			d := newDaemon(b, nil).secure().start()
			node := d.as(httpd.Caller{Name: "*", Node: true})
			beats := make([]nodeapi.Heartbeat, count)
			const lanes = 25
			var registering sync.WaitGroup
			for lane := range lanes {
				registering.Go(func() {
					for i := lane; i < count; i += lanes {
						beats[i].Node = fmt.Sprintf("node%d:1", i)
						reply, err := d.register(node, registration(beats[i].Node))
						beats[i].Session = reply.Session
						if err != nil {
							b.Error(err)
						}
					}
				})
			}
			registering.Wait()
			for i := 0; b.Loop(); i++ {
				d.check(node.Call(context.Background(), http.MethodPost, nodeapi.HeartbeatPath, beats[i%count], new(nodeapi.Orders)))
			}
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			b.ReportMetric(float64(stats.HeapAlloc>>20), "heap-MiB")
		})
	}
}
