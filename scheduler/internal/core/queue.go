package core

import (
	"maps"
	"slices"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// books is what an application, a user or a queue uses and asks for.
type books struct {
	// masters is the masters' part of usage.
	usage, masters Usage
	// doomed is the part of Used that is being preempted. promised is the part of Reserved for which others
	// are being preempted.
	doomed, promised api.Size
}

// queue is a queue as it runs. Its books and counts take in all that is below it.
type queue struct {
	conf     *queues.Queue
	parent   *queue
	children []*queue
	books
	apps, activeApps int

	// waiting has its children, or a leaf's users.
	waiting order
	member  member
	barred  shapes

	// These are a leaf's.
	residents   map[*app]struct{}
	users       map[string]*user
	barredUsers []*user

	fair     fairQueue
	capacity capacityQueue
}

// user is one user's part of a leaf.
type user struct {
	name  string
	queue *queue
	books
	apps int

	waiting order
	member  member
	barred  shapes

	capacity capacityUser
}

// applications gives a leaf's, oldest first.
func (q *queue) applications() []*app { return slices.SortedFunc(maps.Keys(q.residents), oldestFirst) }

// walk visits a queue, and then those below it.
func (q *queue) walk(visit func(*queue)) {
	visit(q)
	for _, child := range q.children {
		child.walk(visit)
	}
}

func (q *queue) within(ancestor *queue) bool {
	for q != nil && q != ancestor {
		q = q.parent
	}
	return q != nil
}

// buildQueue makes a queue and its configured descendants.
func (s *Scheduler) buildQueue(conf *queues.Queue, parent *queue) *queue {
	q := &queue{conf: conf, parent: parent, residents: map[*app]struct{}{}, users: map[string]*user{}}
	q.member.queue, s.queues[conf.Path] = q, q
	if parent != nil {
		parent.children = append(parent.children, q)
	}
	if !conf.Dynamic {
		for _, child := range conf.Children {
			s.buildQueue(child, q)
		}
	}
	return q
}

// resolve finds the leaf that a path means, which may be yet to be made.
func (s *Scheduler) resolve(path string) (*queues.Queue, error) {
	if s.conf.Queues.Kind == queues.FIFO {
		path = queues.DefaultPath
	}
	var leaf *queues.Queue
	if q := s.queues[path]; q != nil {
		leaf = q.conf
	} else {
		var err error
		if leaf, err = s.conf.Queues.Resolve(path); err != nil {
			return nil, api.Errorf(api.BadRequest, "%v", err)
		}
	}
	if leaf.IsParent {
		return nil, api.Errorf(api.BadRequest, "%s is not a leaf queue: it holds queues, not applications", leaf.Path)
	}
	for above := leaf.Parent; above != nil; above = above.Parent {
		if q := s.queues[above.Path]; q != nil && !q.conf.IsParent {
			return nil, api.Errorf(api.BadRequest, "%s cannot be made: %s is a leaf queue", leaf.Path, above.Path)
		}
	}
	return leaf, nil
}

// ensureQueue gives the queue, and makes it and its parents if need be.
func (s *Scheduler) ensureQueue(conf *queues.Queue) *queue {
	q := s.queues[conf.Path]
	if q == nil {
		q = s.buildQueue(conf, s.ensureQueue(conf.Parent))
		s.policy.queueChanged(q, true)
	}
	return q
}

// prune forgets a user, and dynamic queues, in which nothing is left.
func (s *Scheduler) prune(u *user) {
	if u.apps > 0 || u.usage.Containers > 0 {
		return
	}
	s.reopenUser(u)
	q := u.queue
	delete(q.users, u.name)
	for ; q.conf.Dynamic && len(q.users)+len(q.children) == 0; q = q.parent {
		q.parent.children = slices.DeleteFunc(q.parent.children, func(child *queue) bool { return child == q })
		delete(s.queues, q.conf.Path)
		s.policy.queueChanged(q, false)
	}
}

// book makes one change to the books of an application and of all above it.
func (a *app) book(change func(*books)) {
	change(&a.books)
	a.bookAbove(change)
}

func (a *app) bookAbove(change func(*books)) {
	change(&a.user.books)
	for q := a.queue; q != nil; q = q.parent {
		change(&q.books)
	}
}

func (b *books) add(other *books, sign int) {
	b.usage.add(other.usage, sign)
	b.masters.add(other.masters, sign)
	b.doomed, b.promised = add(b.doomed, other.doomed, sign), add(b.promised, other.promised, sign)
}

// enter puts an application in a leaf, with all that it uses.
func (s *Scheduler) enter(a *app, q *queue) {
	u := q.users[a.User]
	if u == nil {
		u = &user{name: a.User, queue: q}
		u.member.user, q.users[a.User] = u, u
	}
	a.queue, a.Queue, a.user = q, q.conf.Path, u
	a.member, a.fair, a.capacity = member{app: a}, fairApp{}, capacityApp{}
	a.bookAbove(func(b *books) { b.add(&a.books, 1) })
	if !a.ended {
		q.residents[a] = struct{}{}
		a.count(1)
		s.policy.added(a)
	}
	s.wake(a)
	s.touch(a)
}

// leave takes an application out of its leaf. Its usage stays in the books there.
func (s *Scheduler) leave(a *app) {
	delete(a.queue.residents, a)
	a.count(-1)
	s.policy.removed(a)
	a.wants = 0
	s.relist(a)
}

func (a *app) count(sign int) {
	a.user.apps += sign
	for q := a.queue; q != nil; q = q.parent {
		q.apps += sign
		if a.active {
			q.activeApps += sign
		}
	}
}

// transfer moves an application to a leaf, which may be its own. change runs while it is in no leaf.
// Only then may its priority change, since a leaf finds it in lists that are sorted by that.
func (s *Scheduler) transfer(a *app, to *queue, change func()) {
	from := a.user
	s.leave(a)
	own := a.books
	a.book(func(b *books) { b.add(&own, -1) })
	a.ended = true // to the old queue it is as if it had ended, and all its containers too
	s.policy.changed(a)
	s.relist(a)
	s.reopenAbove(a)
	a.books, a.ended = own, false
	change()
	s.enter(a, to)
	s.prune(from)
}

// activate lets an application be served.
func (s *Scheduler) activate(a *app) {
	if !a.active {
		a.count(-1)
		a.active = true
		a.count(1)
		s.wake(a)
	}
}
