package core

import (
	"fmt"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// largeCapacityCluster has 10,000 nodes, and 1,000 queues whose applications want more than there is.
// As much again is guaranteed to root.late, which is idle.
func largeCapacityCluster(b *testing.B, apps int, settings ...string) *Scheduler {
	settings = append(settings, "resource-calculator=DominantResourceCalculator", "minimum-user-limit-percent=25", "user-limit-factor=4", "root.late.capacity=20w")
	parents := "root.queues=late"
	for parent := range 20 {
		leaves := fmt.Sprintf("root.p%d.queues=", parent)
		for leaf := range 50 {
			leaves += fmt.Sprintf("q%d,", leaf)
			settings = append(settings, fmt.Sprintf("root.p%d.q%d.capacity=%dw", parent, leaf, 1+leaf%3))
		}
		parents += fmt.Sprint(",p", parent)
		settings = append(settings, leaves, fmt.Sprintf("root.p%d.capacity=1w", parent))
	}
	s := New(capacityConfig(b, append(settings, parents)...))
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

func BenchmarkCapacityFillCluster(b *testing.B) {
	eachSize(b, func(b *testing.B, apps int) {
		granted := 0
		for b.Loop() {
			b.StopTimer()
			s := largeCapacityCluster(b, apps)
			b.StartTimer()
			granted += len(s.Schedule(start).Granted)
		}
		b.ReportMetric(float64(granted)/b.Elapsed().Seconds(), "allocations/s")
	})
}

// BenchmarkCapacityFullCluster frees one container, and schedules.
func BenchmarkCapacityFullCluster(b *testing.B) {
	eachSize(b, func(b *testing.B, apps int) {
		s := largeCapacityCluster(b, apps)
		granted := s.Schedule(start).Granted
		for b.Loop() {
			s.Free(granted[0])
			granted = append(granted[1:], s.Schedule(start).Granted...)
		}
	})
}

// BenchmarkCapacityPreemptionRound is the first round for an application that is owed half of a full cluster.
func BenchmarkCapacityPreemptionRound(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		s := largeCapacityCluster(b, 10_000, capacityPreempts)
		s.Schedule(start)
		s.AddApp(App{ID: "late", Queue: "root.late"})
		if err := s.Ask("late", []api.Ask{{Count: 1_000_000, Size: mb(2048)}}); err != nil {
			b.Fatal(err)
		}
		b.StartTimer()
		b.ReportMetric(float64(len(s.Schedule(start.Add(time.Minute)).Warned)), "warned")
	}
}
