package core

import (
	"fmt"
	"slices"
)

// line has the applications that one limit on running applications holds back, oldest first. Each
// stands in one line, and goes on to another if that limit is then in its way.
type line struct {
	apps []*app
	// The limit is that of the queue or, if that is nil, of the user.
	queue *queue
	user  *fairUser
}

type fairUser struct {
	apps, running, most int
	line                line
}

func (l *line) full() bool {
	if l.queue != nil {
		return l.queue.activeApps >= l.queue.conf.Fair.MaxRunningApps
	}
	return l.user.running >= l.user.most
}

func (l *line) join(a *app) {
	l.apps = insertSorted(l.apps, a, oldestFirst)
	a.fair.line = l
}

func (l *line) leave(a *app) {
	l.apps = deleteSorted(l.apps, a, oldestFirst)
	a.fair.line = nil
}

// lines gives those of all the limits over an application.
func (f *fairPolicy) lines(a *app) []*line {
	lines := []*line{&f.users[a.User].line}
	for q := a.queue; q != nil; q = q.parent {
		q.fair.line.queue = q
		lines = append(lines, &q.fair.line)
	}
	return lines
}

func (f *fairPolicy) added(a *app) {
	u := f.users[a.User]
	if u == nil {
		u = &fairUser{most: f.conf.UserMaxApps(a.User)}
		u.line.user, f.users[a.User] = u, u
	}
	u.apps++
	if a.active {
		f.started(a)
	} else {
		f.start(a)
	}
	f.startWaiting()
}

func (f *fairPolicy) start(a *app) {
	for _, l := range f.lines(a) {
		if l.full() {
			l.join(a)
			return
		}
	}
	f.s.activate(a)
	f.started(a)
}

func (f *fairPolicy) started(a *app) {
	f.users[a.User].running++
	if oldest := &a.queue.fair.oldest; *oldest != nil && a.arrival < (*oldest).arrival {
		*oldest = a
	}
	f.weigh(a)
	f.noteActivity(a.queue)
}

func (f *fairPolicy) removed(a *app) {
	u := f.users[a.User]
	if a.active {
		u.running--
		f.freed = append(f.freed, f.lines(a)...)
	} else {
		a.fair.line.leave(a)
	}
	u.apps--
	if u.apps == 0 {
		delete(f.users, a.User)
	}
	if a.queue.fair.oldest == a {
		a.queue.fair.oldest = nil
	}
	f.weigh(a)
	if a.ended { // one that moves is counted in its new queue first
		f.startWaiting()
	}
	f.noteActivity(a.queue)
}

// startWaiting starts, oldest first, the applications for which the freed limits have room.
func (f *fairPolicy) startWaiting() {
	for {
		f.freed = slices.DeleteFunc(f.freed, func(l *line) bool { return len(l.apps) == 0 || l.full() })
		if len(f.freed) == 0 {
			return
		}
		first := slices.MinFunc(f.freed, func(a, b *line) int { return oldestFirst(a.apps[0], b.apps[0]) })
		a := first.apps[0]
		first.leave(a)
		f.start(a)
	}
}

func (f *fairPolicy) whyInactive(a *app) string {
	l := a.fair.line
	if l.queue != nil {
		return fmt.Sprintf("queue %s may run %s at a time (maxRunningApps)", l.queue.conf.Path, applications(l.queue.conf.Fair.MaxRunningApps))
	}
	return fmt.Sprintf("user %s may run %s at a time (maxRunningApps)", a.User, applications(l.user.most))
}

func applications(count int) string {
	if count == 1 {
		return "1 application"
	}
	return fmt.Sprintf("%d applications", count)
}
