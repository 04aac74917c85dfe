package queues

import (
	"math"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Kind is a scheduler.
type Kind string

// The schedulers.
const (
	FIFO     Kind = "fifo"
	Fair     Kind = "fair"
	Capacity Kind = "capacity"
)

// Order is the order in which a queue serves its children or its applications.
type Order string

// The orders.
const (
	OrderFIFO Order = "fifo"
	OrderFair Order = "fair"
	OrderDRF  Order = "drf"
)

// The paths of the root, and of the queue for those who name none.
const (
	RootPath    = "root"
	DefaultPath = "root.default"
	defaultName = "default"
)

const (
	// Unlimited is a count without a limit.
	Unlimited = math.MaxInt32
	// Unbounded is an amount without a limit. A million of them can be added up.
	Unbounded int64 = 1 << 42
	// Never is a timeout that does not end. Compare with it; do not add it to a time.
	Never time.Duration = math.MaxInt64
)

// Config is one reading of the files. It does not change once it is loaded.
type Config struct {
	Kind Kind
	// Named means that the configuration names the scheduler's class.
	Named bool
	// Root has the configured queues. Under FIFO it has one child, default.
	Root *Queue
	// Fair and Capacity are set for that Kind only.
	Fair     FairConfig
	Capacity CapacityConfig
	// File is the scheduler's own file, or "" if there is none.
	File string
	// MinAllocation and MaxAllocation bound the size of every container.
	MinAllocation, MaxAllocation api.Size
	// Warnings name the settings that have no effect, or not the one that their author probably meant.
	Warnings []string

	byPath map[string]*Queue
	access access
	files  hadoopconf.FileSet
}

// Queue is one queue, with all defaults and inherited values filled in.
type Queue struct {
	// Name is the last part of Path, which begins with "root".
	Name, Path string
	Parent     *Queue
	Children   []*Queue
	// IsParent means that it holds queues, though it may have none yet, and never applications.
	IsParent bool
	// Dynamic means that no file has it: it was made for an application.
	Dynamic bool
	// Origin is the "file:line" that declares it, if any does.
	Origin string
	// Submit and Administer are its own lists. A grant on any ancestor suffices too.
	Submit, Administer ACL
	// MaxAllocation is its largest container. An amount of 0 stands for the cluster's.
	MaxAllocation api.Size

	Fair     FairQueue
	Capacity CapacityQueue
}

// FairQueue is a queue's part of the allocation file.
type FairQueue struct {
	Weight   float64
	Min, Max Resources
	// MaxChild is Max for its dynamic children, or nil.
	MaxChild       *Resources
	MaxRunningApps int
	// MaxAMShare is -1 for no limit.
	MaxAMShare float64
	Order      Order
	// The timeouts may be Never.
	MinShareTimeout, FairShareTimeout time.Duration
	FairShareThreshold                float64
	// Preemptable is false if it or an ancestor has allowPreemptionFrom=false.
	Preemptable bool
}

// MaxOf gives its maximum on a cluster of that size. As in YARN, that is never below its minimum.
func (q *FairQueue) MaxOf(cluster api.Size) api.Size {
	least, most := q.Min.Of(cluster), q.Max.Of(cluster)
	return api.Size{MemoryMB: max(least.MemoryMB, most.MemoryMB), VCores: max(least.VCores, most.VCores)}
}

// FairConfig is what holds for all of the Fair scheduler's queues.
type FairConfig struct {
	Preemption           bool
	UtilizationThreshold float64
	WaitBeforeKill       time.Duration
	// StarvationRecheck is how long after the kill a starved application waits before it claims again.
	StarvationRecheck time.Duration
	UpdateInterval    time.Duration
	SizeBasedWeight   bool
	// NodeThreshold and RackThreshold are missed offers as a fraction of the nodes; NodeDelay and RackDelay
	// take their place if Continuous is set. Negative means no delay.
	NodeThreshold, RackThreshold float64
	NodeDelay, RackDelay         time.Duration
	Continuous                   bool
	// Increment is the step in which container sizes grow.
	Increment api.Size
	// ReservationThreshold is the smallest container that reserves a node, in increments.
	ReservationThreshold float64
	// ReservableNodes is the fraction of the nodes that one application may reserve.
	ReservableNodes float64

	userMaxApps        map[string]int
	userMaxAppsDefault int
	defaults           FairQueue
	rules              []rule
}

// UserMaxApps is how many applications the user may run at once, in all queues.
func (f *FairConfig) UserMaxApps(user string) int {
	if most, ok := f.userMaxApps[user]; ok {
		return most
	}
	return f.userMaxAppsDefault
}

// Resources is a size of which each part is absolute or a share of the cluster.
type Resources struct{ Memory, VCores Amount }

// Amount is Value if Relative is false, and otherwise Fraction (0.5 for 50%) of the cluster.
type Amount struct {
	Value    int64
	Fraction float64
	Relative bool
}

// Of gives the size on a cluster of that size, rounded down.
func (r Resources) Of(cluster api.Size) api.Size {
	return api.Size{MemoryMB: r.Memory.of(cluster.MemoryMB), VCores: r.VCores.of(cluster.VCores)}
}

func (a Amount) of(total int64) int64 {
	if a.Relative {
		return int64(min(float64(total)*a.Fraction, float64(Unbounded)))
	}
	return a.Value
}
