package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
)

const (
	maxNodes, maxApps = 200_000, 1_000_000
	// maxContainers is how many a run may start, preempted ones aside.
	maxContainers = 20_000_000
	// maxPlaces bounds the hosts, racks and resources that all applications name together.
	maxPlaces  = 10_000_000
	maxSeconds = 1e9
	maxMB      = 1 << 32
)

func within[T int | int64 | float64](field string, value, least, most T) error {
	if least <= value && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %v; want %v to %s", field, value, least, strconv.FormatFloat(float64(most), 'f', -1, 64))
}

// check refuses a wrong value, and a run too large to finish. smallestMB is the smallest container.
func (w Workload) check(smallestMB int64) error {
	var nodes, apps, places int
	var memoryMB, ending, lasting float64
	for i, n := range w.Nodes {
		if err := n.check(); err != nil {
			return fmt.Errorf("nodes[%d]: %w", i, err)
		}
		nodes, memoryMB = nodes+n.Count, memoryMB+float64(n.Count)*float64(n.MemoryMB)
	}
	smallestLasting := int64(maxMB)
	for i, a := range w.Apps {
		if err := a.check(); err != nil {
			return fmt.Errorf("apps[%d]: %w", i, err)
		}
		apps, places = apps+a.Count, places+a.Count*(len(a.Hosts)+len(a.Racks)+len(a.Resources))
		containers := float64(a.Count) * float64(a.Containers)
		if a.Duration > 0 {
			ending += containers
		} else {
			lasting, smallestLasting = lasting+containers, min(smallestLasting, max(a.MemoryMB, smallestMB, 1))
		}
	}
	return cmp.Or(
		within("until_s", w.Until, 0, maxSeconds),
		within("the count of all nodes", nodes, 0, maxNodes),
		within("the count of all applications", apps, 0, maxApps),
		within("the count of all applications' hosts, racks and resources", places, 0, maxPlaces),
		within("the count of all containers that can start", int64(min(ending+min(lasting, memoryMB/float64(smallestLasting)), 1e18)), 0, maxContainers),
	)
}

func (n Nodes) check() error {
	if strings.HasPrefix(n.Host, "/") || strings.ContainsAny(n.Host, "* \t") {
		return fmt.Errorf("host is %.100q; want a host's name", n.Host)
	}
	return cmp.Or(
		within("count", n.Count, 0, maxNodes), within("memory_mb", n.MemoryMB, 1, maxMB), within("vcores", n.VCores, 1, maxMB),
		within("racks", n.Racks, 1, maxNodes), within("cache_mb", n.CacheMB, 0, maxMB),
		within("the length of host or rack", max(len(n.Host), len(n.Rack)), 0, 200),
	)
}

func (a Apps) check() error {
	if a.Strict && len(a.Hosts)+len(a.Racks) == 0 {
		return errors.New("strict needs hosts or racks")
	}
	for i, r := range a.Resources {
		if err := r.check(); err != nil {
			return fmt.Errorf("resources[%d]: %w", i, err)
		}
	}
	master := *cmp.Or(a.Master, &Size{})
	return cmp.Or(
		within("count", a.Count, 0, maxApps), within("containers", a.Containers, 0, math.MaxInt32),
		within("memory_mb", a.MemoryMB, 0, maxMB), within("vcores", a.VCores, 0, maxMB),
		within("master.memory_mb", master.MemoryMB, 0, maxMB), within("master.vcores", master.VCores, 0, maxMB),
		within("priority", a.Priority, math.MinInt32, math.MaxInt32),
		within("arrival_s", a.Arrival, 0, maxSeconds), within("duration_s", a.Duration, 0, maxSeconds),
		within("interval_s", a.Interval, 0, math.Floor(maxSeconds/float64(max(a.Count, 1)))),
		within("the count of resources", len(a.Resources), 0, inventory.Max),
		within("the length of name, user or queue", max(len(a.Name), len(a.User), len(a.Queue)), 0, 1024),
	)
}

func (r Resource) check() error {
	switch {
	case r.Name == "":
		return errors.New("name is missing")
	case !slices.Contains([]string{"", "public", "private", "application"}, strings.ToLower(r.Visibility)):
		return fmt.Errorf("visibility is %.100q; want public, private or application", r.Visibility)
	case r.SizeMB == 0:
		return errors.New("size_mb is missing")
	}
	return within("size_mb", r.SizeMB, 0, 1<<20)
}
