package core

import (
	"fmt"
	"math"
	"slices"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// userWeightUnit makes weights whole, so that a sum of them comes back to 0.
const userWeightUnit = 1e6

// leafUsers has the sums from which a leaf's user limit comes. An active user is one who asks for more.
type leafUsers struct {
	activeUsers  int
	activeWeight int64
	activeUsed   api.Size
	// dominantUsed has, of each user, only the resource of which they hold the larger share.
	dominantUsed api.Size
	// limit is that of a user of weight 1, and limitIsCap says that user-limit-factor sets it.
	limit      api.Size
	limitIsCap bool
}

// userShare is what a user has put into those sums.
type userShare struct {
	// asking counts the active applications that ask for more.
	asking         int
	counted        bool
	used, dominant api.Size
}

func (u *user) weight() float64 {
	if weight, has := u.queue.conf.Capacity.UserWeights[u.name]; has {
		return weight
	}
	return 1
}

func (p *capacityPolicy) changed(a *app) {
	u, c := a.user, &a.capacity
	if asking := a.active && !a.ended && a.usage.PendingContainers > 0; asking != c.asking {
		c.asking = asking
		if asking {
			u.capacity.asking++
		} else {
			u.capacity.asking--
		}
	}
	p.recountUser(u)
	p.updateUserLimit(a.queue)
	for q := a.queue; q != nil; q = q.parent {
		if q.barred != 0 { // the container that it keeps room for may no longer be the first in line
			p.reopen(q)
		}
	}
}

func (p *capacityPolicy) recountUser(u *user) {
	share, sums := &u.capacity.userShare, &u.queue.capacity.leafUsers
	count := func(sign int) {
		sums.dominantUsed = add(sums.dominantUsed, share.dominant, sign)
		if share.counted {
			sums.activeUsed = add(sums.activeUsed, share.used, sign)
		}
	}
	count(-1)
	if active := share.asking > 0; active != share.counted {
		sign := -1
		share.counted = active
		if active {
			sign = 1
		}
		sums.activeUsers += sign
		sums.activeWeight += int64(sign) * int64(math.Round(u.weight()*userWeightUnit))
	}
	share.used = u.charged()
	if memory, vcores := p.shares(share.used); memory >= vcores {
		share.dominant = api.Size{MemoryMB: share.used.MemoryMB}
	} else {
		share.dominant = api.Size{VCores: share.used.VCores}
	}
	count(1)
}

func (p *capacityPolicy) recountUsers(q *queue) {
	for _, u := range q.users {
		p.recountUser(u)
	}
	p.updateUserLimit(q)
}

// updateUserLimit follows YARN's UsersManager: an even part of what the active users hold, or
// minimum-user-limit-percent of the queue if that is more, up to user-limit-factor times its guarantee.
func (p *capacityPolicy) updateUserLimit(q *queue) {
	conf, c, step := &q.conf.Capacity, &q.capacity, p.conf.Min
	guarantee := p.greater(c.guarantee, step)
	memory, vcores := p.shares(c.dominantUsed)
	current := guarantee
	if consumed := p.roundUp(timesUp(p.capacity, memory+vcores)); p.compare(consumed, guarantee) >= 0 {
		current = add(consumed, step, 1)
	}
	limit := timesUp(current, conf.MinUserPercent/100)
	if c.activeWeight > 0 {
		limit = p.greater(timesUp(add(c.activeUsed, step, 1), userWeightUnit/float64(c.activeWeight)), limit)
	}
	most := timesDown(guarantee, conf.UserLimitFactor)
	if conf.UserLimitFactor < 0 || c.guarantee == (api.Size{}) {
		most = p.roundDown(c.most)
	}
	c.limitIsCap = p.compare(limit, most) >= 0
	if limit := p.roundUp(p.lesser(limit, most)); limit != c.limit {
		c.limit = limit
		p.reopenUsers(q)
	}
}

// reopenUsers is reopenUser for all whom the limit now allows, in one pass over the list.
func (p *capacityPolicy) reopenUsers(q *queue) {
	q.barredUsers = slices.DeleteFunc(q.barredUsers, func(u *user) bool {
		if p.overUserLimit(u) {
			return false
		}
		u.barred, p.Scheduler.changed = 0, true
		p.relistUser(u)
		return true
	})
}

func (p *capacityPolicy) userLimit(u *user) api.Size {
	if weight := u.weight(); weight != 1 {
		return p.roundDown(timesDown(u.queue.capacity.limit, weight))
	}
	return u.queue.capacity.limit
}

// overUserLimit lets a user who is at the limit have one more container, as YARN does.
func (p *capacityPolicy) overUserLimit(u *user) bool {
	return p.compare(u.charged(), p.userLimit(u)) > 0
}

func (p *capacityPolicy) whyUserLimit(u *user) string {
	q := u.queue
	why := fmt.Sprintf("user %s holds %s of queue %s, and may have %s", u.name, p.spell(u.charged()), q.conf.Path, p.spell(p.userLimit(u)))
	if q.capacity.limitIsCap {
		return fmt.Sprintf("%s (%s)", why, capacityKey(q, "user-limit-factor"))
	}
	return fmt.Sprintf("%s while others wait (%s)", why, capacityKey(q, "minimum-user-limit-percent"))
}
