package core

import (
	"cmp"
	"fmt"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// add gives a + count × b.
func add(a, b api.Size, count int) api.Size {
	return api.Size{MemoryMB: a.MemoryMB + int64(count)*b.MemoryMB, VCores: a.VCores + int64(count)*b.VCores}
}

func fits(size, room api.Size) bool {
	return size.MemoryMB <= room.MemoryMB && size.VCores <= room.VCores
}

func larger(a, b api.Size) api.Size {
	return api.Size{MemoryMB: max(a.MemoryMB, b.MemoryMB), VCores: max(a.VCores, b.VCores)}
}

func smaller(a, b api.Size) api.Size {
	return api.Size{MemoryMB: min(a.MemoryMB, b.MemoryMB), VCores: min(a.VCores, b.VCores)}
}

// scaled rounds down.
func scaled(size api.Size, by float64) api.Size {
	return api.Size{MemoryMB: int64(float64(size.MemoryMB) * by), VCores: int64(float64(size.VCores) * by)}
}

func describe(size api.Size) string {
	if size.VCores == 1 {
		return fmt.Sprintf("%d MB and 1 vcore", size.MemoryMB)
	}
	return fmt.Sprintf("%d MB and %d vcores", size.MemoryMB, size.VCores)
}

// MinAllocation is the smallest container.
func (s *Scheduler) MinAllocation() api.Size { return s.conf.Min }

// MaxAllocation is the largest container: the configured one, cut to the largest node.
func (s *Scheduler) MaxAllocation() api.Size {
	if !s.knowsNodes() {
		return s.conf.Max
	}
	largest := s.conf.Min
	for size := range s.sizes {
		largest = larger(largest, size)
	}
	return smaller(largest, s.conf.Max)
}

func (s *Scheduler) knowsNodes() bool { return !s.recovering && len(s.sizes) > 0 }

// MaxAllocationFor is the largest container that an application's queue allows.
func (s *Scheduler) MaxAllocationFor(id api.AppID) api.Size {
	if a := s.apps[id]; a != nil {
		return smaller(s.MaxAllocation(), s.largestIn(a.queue.conf))
	}
	return s.MaxAllocation()
}

func (s *Scheduler) largestIn(leaf *queues.Queue) api.Size {
	own := leaf.MaxAllocation
	return smaller(s.conf.Max, api.Size{MemoryMB: cmp.Or(own.MemoryMB, s.conf.Max.MemoryMB), VCores: cmp.Or(own.VCores, s.conf.Max.VCores)})
}

// round raises a size to the minimum and to a multiple of the step, but not past the maximum.
func (s *Scheduler) round(size api.Size, leaf *queues.Queue) api.Size {
	up := func(n, least, step int64) int64 {
		step = cmp.Or(step, least, 1)
		return (max(n, least) + step - 1) / step * step
	}
	least, step := s.conf.Min, s.rules.step
	rounded := api.Size{MemoryMB: up(max(size.MemoryMB, 1), least.MemoryMB, step.MemoryMB), VCores: up(size.VCores, least.VCores, step.VCores)}
	return larger(smaller(rounded, larger(size, smaller(s.MaxAllocation(), s.largestIn(leaf)))), s.smallest)
}

// checkSize rounds a size, and refuses one that could never be placed. master may be nil.
func (s *Scheduler) checkSize(size api.Size, leaf *queues.Queue, master *Container) (api.Size, error) {
	refuse := func(format string, args ...any) (api.Size, error) {
		return size, api.Errorf(api.InvalidResourceRequest, "a container of %s %s", describe(size), fmt.Sprintf(format, args...))
	}
	if !fits(api.Size{}, size) {
		return refuse("has a negative size")
	}
	if !fits(size, s.conf.Max) {
		return refuse("is over the maximum of %s (yarn.scheduler.maximum-allocation-mb and -vcores)", describe(s.conf.Max))
	}
	if most := s.largestIn(leaf); !fits(size, most) {
		return refuse("is over the maximum of %s in queue %s", describe(most), leaf.Path)
	}
	size = s.round(size, leaf)
	if !s.knowsNodes() {
		return size, nil
	}
	var most api.Size
	fitting := 0
	for total, count := range s.sizes {
		most = larger(most, total)
		if fits(s.counted(size), total) {
			fitting += count
		}
	}
	switch {
	case fitting == 0 && fits(size, most):
		return refuse("fits on no node: those with the memory lack the vcores")
	case fitting == 0:
		return refuse("fits on no node: they have at most %s", describe(most))
	case fitting == 1 && master != nil && fits(s.counted(size), master.node.Total) && !fits(s.counted(add(size, master.Size, 1)), master.node.Total):
		return refuse("fits only on %s, and there not beside its own master of %s", master.Node, describe(master.Size))
	}
	return size, nil
}
