package core

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// largeCluster has 10,000 nodes, and 1,000 queues under drf whose applications want more than there is.
func largeCluster(b *testing.B, apps int, more string, settings ...string) *Scheduler {
	var file strings.Builder
	file.WriteString("<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>" + more)
	for parent := range 20 {
		fmt.Fprintf(&file, `<queue name="p%d">`, parent)
		for leaf := range 50 {
			fmt.Fprintf(&file, `<queue name="q%d"><weight>%d</weight></queue>`, leaf, 1+leaf%3)
		}
		file.WriteString("</queue>")
	}
	s := New(fairConfig(b, b.TempDir(), file.String(), settings...))
	for i := range 10_000 {
		s.SetNode(Node{ID: fmt.Sprint(i), Host: fmt.Sprint(i), Rack: fmt.Sprint(i / 40), Total: api.Size{MemoryMB: 65536, VCores: 32}})
	}
	for i := range apps {
		id := api.NewAppID(1, i)
		s.AddApp(App{ID: id, User: fmt.Sprint("u", i%97), Queue: fmt.Sprintf("root.p%d.q%d", i%20, i/20%50)})
		size := api.Size{MemoryMB: 1024 * int64(1+i%7%4), VCores: int64(1 + i%3%2)}
		if err := s.Ask(id, []api.Ask{{Count: 100_000, Size: size}}); err != nil {
			b.Fatal(err)
		}
	}
	return s
}

func eachSize(b *testing.B, run func(b *testing.B, apps int)) {
	for _, apps := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(apps, " apps"), func(b *testing.B) { run(b, apps) })
	}
}

func BenchmarkFillCluster(b *testing.B) {
	eachSize(b, func(b *testing.B, apps int) {
		granted := 0
		for b.Loop() {
			b.StopTimer()
			s := largeCluster(b, apps, "")
			b.StartTimer()
			granted += len(s.Schedule(start).Granted)
		}
		b.ReportMetric(float64(granted)/b.Elapsed().Seconds(), "allocations/s")
	})
}

// BenchmarkFullCluster frees one container, and schedules.
func BenchmarkFullCluster(b *testing.B) {
	eachSize(b, func(b *testing.B, apps int) {
		s := largeCluster(b, apps, "")
		granted := s.Schedule(start).Granted
		for b.Loop() {
			s.Free(granted[0])
			granted = append(granted[1:], s.Schedule(start).Granted...)
		}
	})
}

const eagerPreemption = `<defaultFairSharePreemptionTimeout>0</defaultFairSharePreemptionTimeout>
	<defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold><queue name="late"><weight>20</weight></queue>`

// BenchmarkReview frees one container, and looks for starved applications on a full cluster.
func BenchmarkReview(b *testing.B) {
	s, now := largeCluster(b, 10_000, eagerPreemption, "preemption=true"), start
	granted := s.Schedule(now).Granted
	for b.Loop() {
		s.Free(granted[0])
		now = now.Add(time.Second)
		granted = append(granted[1:], s.Schedule(now).Granted...)
	}
}

// BenchmarkPreemptHalf has one application take half of a full cluster.
func BenchmarkPreemptHalf(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		s := largeCluster(b, 10_000, eagerPreemption, "preemption=true")
		s.Schedule(start)
		s.AddApp(App{ID: "late", Queue: "root.late"})
		if err := s.Ask("late", []api.Ask{{Count: 1_000_000, Size: mb(2048)}}); err != nil {
			b.Fatal(err)
		}
		b.StartTimer()
		s.Schedule(start.Add(time.Second))
		for _, c := range s.Schedule(start.Add(20 * time.Second)).Preempt {
			s.Free(c)
		}
		s.Schedule(start.Add(21 * time.Second))
		b.ReportMetric(float64(s.Usage("late").Containers), "containers")
	}
}

// BenchmarkNodeFlaps changes the size of a full cluster, on which the ranks and limits depend.
func BenchmarkNodeFlaps(b *testing.B) {
	s := largeCluster(b, 10_000, "")
	s.Schedule(start)
	for usable := false; b.Loop(); usable = !usable {
		s.SetUsable("0", usable)
		s.Schedule(start)
	}
}
