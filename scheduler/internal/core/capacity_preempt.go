package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// capacityRound takes back borrowed room. YARN kills and hopes that the room goes to those it was meant
// for; here each victim dies for one container that is then sure to fit.
type capacityRound struct {
	*capacityPolicy
	perRound api.Size
	// lenders are the leaves with some of their quota left, and listed the containers that YARN would pick.
	lenders map[*queue]bool
	listed  map[*Container]bool
	// fruitless has the searches that have been through all nodes in vain.
	fruitless map[capacitySearch]bool
}

type capacitySearch struct {
	size api.Size
	// owed is the parent below which victims are no help, or nil if the leaf itself is owed room.
	owed *queue
	// capped is the lowest queue that must shed containers to keep within its maximum, or nil.
	capped *queue
	// entitled means that all of the container is owed. Only then may a lender be left with too little.
	entitled   bool
	listedOnly bool
}

// preempt needs no alarm: each kill is a change, and brings the next round.
func (p *capacityPolicy) preempt(time.Time) (again time.Time) {
	round := capacityRound{
		capacityPolicy: p, perRound: timesDown(p.capacity, p.settings.Preemption.PerRound),
		lenders: map[*queue]bool{}, listed: map[*Container]bool{}, fruitless: map[capacitySearch]bool{},
	}
	p.measureDemand(p.root)
	p.root.capacity.ideal.assigned = p.capacity
	p.assignIdeal(p.root, round.perRound)
	var starved []*queue
	p.root.walk(func(q *queue) {
		if !p.within(q.capacity.ideal.quota, q.doomed) {
			round.lenders[q] = true
			round.listVictims(q)
		}
		if !q.conf.IsParent && q.capacity.ideal.wanted != (api.Size{}) && p.owedTo(q) != nil {
			starved = append(starved, q)
		}
	})
	slices.SortStableFunc(starved, func(a, b *queue) int { return cmp.Compare(p.usedCapacity(a), p.usedCapacity(b)) })
	doomed := p.root.doomed
	for _, q := range starved {
		if round.goesOn() {
			round.relieve(q)
		}
	}
	if p.root.doomed != doomed { // charged depends on what is doomed, so limits may have moved
		p.root.walk(func(q *queue) {
			if q.doomed != (api.Size{}) && q.promised != (api.Size{}) {
				p.recountUsers(q)
				p.reopenUsers(q)
				p.reopen(q)
			}
		})
	}
	return time.Time{}
}

func (p *capacityPolicy) inOrderOfService(q *queue) []*app {
	apps := q.applications()
	slices.SortStableFunc(apps, func(a, b *app) int { return p.rankApp(a).compare(p.rankApp(b)) })
	return apps
}

// listVictims picks a leaf's quota from the applications that it would serve last, and in each the
// containers of least priority, newest first. Masters come last, and the leaf keeps its share of them.
func (r *capacityRound) listVictims(q *queue) {
	picked, masters := q.doomed, q.masters.Used
	pick := func(c *Container) bool {
		if c.doomed() || r.within(q.capacity.ideal.quota, picked) {
			return false
		}
		r.listed[c], picked = true, add(picked, c.Size, 1)
		return true
	}
	apps := r.inOrderOfService(q)
	slices.Reverse(apps)
	for _, a := range apps {
		if r.within(q.capacity.ideal.quota, picked) {
			return
		}
		containers := a.newestFirst()
		slices.SortStableFunc(containers, func(a, b *Container) int { return cmp.Compare(b.Priority, a.Priority) })
		for _, c := range containers {
			if !c.Master {
				pick(c)
			}
		}
	}
	kept := timesDown(q.capacity.guarantee, q.conf.Capacity.MasterShare)
	for _, a := range apps {
		if c := a.master; c != nil && r.compare(masters, kept) > 0 && (c.doomed() || pick(c)) {
			masters = add(masters, c.Size, -1)
		}
	}
}

// goesOn reports whether the round may take another victim. The first is always allowed, or a small
// cluster could never preempt.
func (r *capacityRound) goesOn() bool {
	return len(r.lenders) > 0 && (r.root.doomed == api.Size{} || r.within(add(r.root.doomed, r.smallest, 1), r.perRound))
}

func (q *queue) expected() api.Size { return add(q.usage.Used, q.promised, 1) }

func (q *queue) due() api.Size { return smaller(q.capacity.ideal.assigned, q.capacity.guarantee) }

// owedTo gives the leaf, or else its nearest ancestor, that has less than is due to it.
func (p *capacityPolicy) owedTo(q *queue) *queue {
	for ; q.parent != nil; q = q.parent {
		if p.below(q.expected(), q.due()) {
			return q
		}
	}
	return nil
}

func (r *capacityRound) relieve(q *queue) {
	for apps := r.inOrderOfService(q); len(apps) > 0; {
		apps = slices.DeleteFunc(apps, func(a *app) bool {
			for r.goesOn() && r.makeRoomFor(a) {
				if q.conf.Capacity.FairOrder {
					return false
				}
			}
			return true
		})
	}
}

// makeRoomFor has room made for an application's next container, if that is owed.
func (r *capacityRound) makeRoomFor(a *app) bool {
	owed := r.owedTo(a.queue)
	if owed == nil || !a.active {
		return false
	}
	var req *request
	if a.wantedMaster == nil {
		i := slices.IndexFunc(a.open, func(req *request) bool { return a.unpromised(req) > 0 })
		if i < 0 {
			return false
		}
		req = a.open[i]
	}
	reservation := a.reservation(req)
	refusal := r.allowsInstead(a, req, reservation)
	if a.unpromised(req) <= 0 || refusal.user != nil || refusal.queue != nil && refusal.queue.within(owed) {
		return false
	}
	size, _ := a.demand(req)
	if !refusal.refused() && r.hasRoom(size) && (req == nil || !req.strict && len(a.blacklist) == 0) {
		return false // it waits for a better place, and not for room
	}
	search := capacitySearch{size: size, capped: refusal.queue, entitled: r.within(add(owed.expected(), size, 1), owed.due())}
	if owed != a.queue {
		search.owed = owed
	}
	for _, listedOnly := range [...]bool{true, false} {
		search.listedOnly = listedOnly
		if r.fruitless[search] {
			continue
		}
		if r.preemptFor(r.claim(a, req, search, reservation)) {
			r.afterPromise(a, req, reservation)
			return true
		}
		r.fruitless[search] = req == nil || !req.strict && len(a.blacklist) == 0
	}
	return false
}

func (r *capacityRound) claim(a *app, req *request, search capacitySearch, reservation *earmark) claim {
	mayTake := func(c *Container) bool {
		lender := c.app.queue
		if !r.lenders[lender] || lender == a.queue || (search.listedOnly || c.Master) && !r.listed[c] || search.owed != nil && lender.within(search.owed) {
			return false
		}
		left, keeps := add(lender.usage.Used, lender.doomed, -1), lender.capacity.ideal.keeps
		return !r.within(left, keeps) && (search.entitled && search.owed == nil || !r.below(add(left, c.Size, -1), keeps))
	}
	enough := func() bool {
		for q := search.capped; q != nil && q.parent != nil; q = q.parent {
			after := add(add(q.usage.Used, q.usage.Reserved, 1), q.doomed, -1)
			if reservation == nil {
				after = add(after, search.size, 1)
			}
			if !r.within(after, q.capacity.most) && q.capacity.most != r.capacity {
				return false
			}
		}
		return true
	}
	return claim{a, req, mayTake, enough}
}

// afterPromise lets a promise take the place of a reservation, and drops the lenders that have given their quota.
func (r *capacityRound) afterPromise(a *app, req *request, reservation *earmark) {
	promise := a.earmarks[len(a.earmarks)-1]
	if reservation != nil && a.reservation(req) == reservation {
		r.dropEarmark(reservation)
	}
	for _, c := range promise.node.containers {
		if q := c.app.queue; c.doomed() && r.within(q.capacity.ideal.quota, q.doomed) {
			delete(r.lenders, q)
		}
	}
}
