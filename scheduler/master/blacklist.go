package master

import (
	"cmp"
	"maps"
	"slices"
)

// maxStrikes is MapReduce's mapreduce.job.maxtaskfailures.per.tracker.
const maxStrikes = 3

// blacklist keeps work off the nodes where it fails.
type blacklist struct {
	strikes map[string]int // failures since the node's last success
	total   int            // usable nodes in the cluster
	sent    []string
}

// changes shuns a node that keeps failing, and one that a task which waits has just failed on. It
// leaves at least half of the nodes, since the fault may be the job's own.
func (b *blacklist) changes(open map[int64]*task) (add, remove []string) {
	shunned := map[string]bool{}
	for node, strikes := range b.strikes {
		if strikes >= maxStrikes {
			shunned[node] = true
		}
	}
	for _, t := range open {
		if t.Container == nil && b.strikes[t.FailedOn] > 0 {
			shunned[t.FailedOn] = true
		}
	}
	worst := slices.SortedFunc(maps.Keys(shunned), func(x, y string) int {
		return cmp.Or(cmp.Compare(b.strikes[y], b.strikes[x]), cmp.Compare(x, y))
	})
	worst = worst[:min(len(worst), b.total/2)]
	add, remove = without(worst, b.sent), without(b.sent, worst)
	b.sent = worst
	return add, remove
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(node string) bool { return slices.Contains(some, node) })
}
