package core

import (
	"cmp"
	"slices"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// What one application may have outstanding.
const (
	maxAsks      = 1_000_000
	maxCount     = 100_000_000
	maxBlacklist = 100_000
	maxPlaceName = 255
)

type requestKey struct {
	priority int
	id       int64
}

// request is the asks of one priority and id. The one at api.Anywhere has their size and total.
type request struct {
	requestKey
	size   api.Size
	total  int
	strict bool
	// local has the asks at hosts and racks, and order their names. A nil order is yet to be made.
	local map[string]localAsk
	order []string
	hosts int // in local
	// crowded counts the first places in order that had no room at the last search. It is good while
	// Scheduler.gains still equals searched.
	crowded  int
	searched uint64
	watched  bool // its application watches its places
	delay    delay
	// earmarks counts the nodes' earmarks for it, and promises those of that kind.
	earmarks, promises int
}

type localAsk struct {
	count  int
	strict bool
}

func compareRequests(a, b *request) int {
	return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.id, b.id))
}

func (r *request) askCount() int { return len(r.local) + min(r.total, 1) }

// Ask takes all of the asks, or none. Each replaces the one of its priority, id and place.
func (s *Scheduler) Ask(id api.AppID, asks []api.Ask) error {
	a := s.apps[id]
	if a == nil || len(asks) == 0 {
		return nil
	}
	asks, err := s.checkAsks(a, asks)
	if err != nil {
		return err
	}
	if a.requests == nil {
		a.requests = map[requestKey]*request{}
	}
	tidy := true
	for _, ask := range asks {
		key := requestKey{ask.Priority, ask.RequestID}
		r := a.requests[key]
		if r == nil {
			r = &request{requestKey: key}
			a.requests[key] = r
		}
		wasOpen := r.total > 0
		r.crowded, r.watched = 0, false
		a.edit(r, func() { a.replace(r, ask) })
		switch isOpen := r.total > 0; {
		case isOpen && !wasOpen:
			tidy = tidy && (len(a.open) == 0 || compareRequests(a.open[len(a.open)-1], r) < 0)
			a.open = append(a.open, r)
		case wasOpen && !isOpen:
			tidy, r.delay = false, delay{}
		}
	}
	if !tidy {
		a.open = slices.DeleteFunc(a.open, func(r *request) bool { return r.total == 0 })
		slices.SortFunc(a.open, compareRequests)
		a.open = slices.Compact(a.open)
	}
	s.asked(a)
	return nil
}

// checkAsks returns the asks with their sizes rounded and their places in the usual spelling.
func (s *Scheduler) checkAsks(a *app, asks []api.Ask) ([]api.Ask, error) {
	asks = slices.Clone(asks)
	count := a.askCount
	for i := range asks {
		ask := &asks[i]
		if err := checkPlace(ask.Place); err != nil {
			return nil, err
		}
		ask.Place = canonical(ask.Place)
		if ask.Count < 0 || ask.Count > maxCount {
			return nil, api.Errorf(api.InvalidResourceRequest, "an ask is for 0 to %d containers, not %d", maxCount, ask.Count)
		}
		if ask.Count == 0 {
			continue
		}
		var err error
		if ask.Size, err = s.checkSize(ask.Size, a.queue.conf, a.master); err != nil {
			return nil, err
		}
		if a.requests[requestKey{ask.Priority, ask.RequestID}].countAt(ask.Place) == 0 {
			count++
		}
	}
	if count > maxAsks {
		return nil, api.Errorf(api.InvalidResourceRequest, "an application may have %d asks open, not %d", maxAsks, count)
	}
	return asks, nil
}

func checkPlace(place string) error {
	if len(place) > maxPlaceName {
		return api.Errorf(api.BadRequest, "%.40q... is too long for a host or a rack, which have up to %d bytes", place, maxPlaceName)
	}
	return nil
}

func (r *request) countAt(place string) int {
	switch {
	case r == nil:
		return 0
	case place == api.Anywhere:
		return r.total
	}
	return r.local[place].count
}

// edit makes a change to a request, and forgets it once nothing is left of it.
func (a *app) edit(r *request, change func()) {
	a.askCount -= r.askCount()
	change()
	a.askCount += r.askCount()
	if r.askCount() == 0 {
		delete(a.requests, r.requestKey)
	}
}

func (a *app) replace(r *request, ask api.Ask) {
	if ask.Place != api.Anywhere {
		r.setLocal(ask.Place, localAsk{ask.Count, ask.Strict})
		return
	}
	a.want(r.size, -r.total)
	r.size, r.total, r.strict = ask.Size, ask.Count, ask.Strict
	a.want(r.size, r.total)
}

func (r *request) setLocal(place string, ask localAsk) {
	before := len(r.local)
	if ask.count <= 0 {
		delete(r.local, place)
	} else {
		if r.local == nil {
			r.local = map[string]localAsk{}
		}
		r.local[place] = ask
	}
	if len(r.local) > before {
		r.order = nil
	}
	if !isRack(place) {
		r.hosts += len(r.local) - before
	}
}

// ClearAsks drops what an attempt has asked for and blacklisted.
func (s *Scheduler) ClearAsks(id api.AppID) {
	if a := s.apps[id]; a != nil {
		for _, r := range a.open {
			a.want(r.size, -r.total)
			r.total = 0
		}
		a.requests, a.open, a.askCount = nil, nil, 0
		a.blacklist = nil
		s.asked(a)
	}
}

// Blacklist keeps an application's containers off nodes, hosts and racks, or lets them back.
func (s *Scheduler) Blacklist(id api.AppID, added, removed []string) error {
	a := s.apps[id]
	if a == nil || len(added)+len(removed) == 0 {
		return nil
	}
	count := len(a.blacklist)
	for _, place := range added {
		if err := checkPlace(place); err != nil {
			return err
		}
		if canonical(place) == api.Anywhere {
			return api.Errorf(api.BadRequest, "a blacklist takes nodes, hosts and racks, not %q", place)
		}
		if !a.blacklist[canonical(place)] {
			count++
		}
	}
	if count > maxBlacklist {
		return api.Errorf(api.BadRequest, "a blacklist may have %d entries, not %d", maxBlacklist, count)
	}
	if a.blacklist == nil {
		a.blacklist = map[string]bool{}
	}
	for _, place := range added {
		a.blacklist[canonical(place)] = true
	}
	for _, place := range removed {
		delete(a.blacklist, canonical(place))
	}
	s.gains++ // places that were closed to it may be open
	s.asked(a)
	return nil
}
