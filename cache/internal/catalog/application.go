package catalog

import (
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/resource"
)

// maxApplicationsPerCaller bounds what a caller who never ends one leaves behind. Past it, an application
// is forgotten with its last lease.
const maxApplicationsPerCaller = 20_000

// application is known to the node from its first lease until its end, also between its containers. It
// holds no item. But the items that it has leased go on being secured, with its rights.
type application[T Item] struct {
	record.Application
	leases int
	// granted is set by the first request that succeeds. Until then the application is not stored.
	granted bool
	// items says, for each item that it has leased, whether the unread rest was wanted.
	items map[*entry[T]]bool
}

// joinApplication counts a new lease, if that has an application.
func (c *Catalog[T]) joinApplication(l *lease[T]) {
	if l.App == "" {
		return
	}
	l.app = c.apps[l.job()]
	if l.app == nil {
		l.app = c.addApplication(record.Application{Job: l.job(), Caller: l.Caller, Who: l.Who})
	}
	l.app.leases++
}

func (c *Catalog[T]) addApplication(stored record.Application) *application[T] {
	app := &application[T]{Application: stored, items: map[*entry[T]]bool{}}
	c.apps[app.Job] = app
	c.appsByCaller[app.Caller]++
	return app
}

// take notes that the application has leased an item, and reports whether that is the first time.
func (app *application[T]) take(e *entry[T], fill bool) (first bool) {
	wanted, known := app.items[e]
	app.items[e] = wanted || fill
	if !known {
		e.apps = append(e.apps, app)
	}
	return !known
}

// noteGrant follows a request that has succeeded.
func (c *Catalog[T]) noteGrant(l *lease[T]) {
	app := l.app
	if app == nil {
		return
	}
	if !l.granted {
		app.Ended = false // a new application has taken the name
	}
	if len(l.Who.Tokens) > 0 {
		app.Who = l.Who
	}
	app.granted, app.LastLease = true, l.id
	c.dirtyApps[app.Job] = true
}

// leaveApplication follows the end of a lease.
func (c *Catalog[T]) leaveApplication(l *lease[T]) {
	app := l.app
	if app == nil {
		return
	}
	app.leases--
	app.LastUsed = time.Now()
	c.dirtyApps[app.Job] = true
	if l.granted && l.EndsApp && !c.hasGrantedLease(app) {
		app.Ended = true
		c.retireApplication(l.App, func(k record.Key) bool { return k.User == l.Who.User && k.Reader == l.Who.UID })
	}
	if app.leases == 0 && (app.Ended || !app.granted || c.appsByCaller[app.Caller] > maxApplicationsPerCaller) {
		c.forgetApplication(app)
	}
}

func (c *Catalog[T]) hasGrantedLease(app *application[T]) bool {
	for _, l := range c.leases {
		if l.granted && l.app == app {
			return true
		}
	}
	return false
}

func (c *Catalog[T]) forgetApplication(app *application[T]) {
	delete(c.apps, app.Job)
	uncount(c.appsByCaller, app.Caller)
	c.dirtyApps[app.Job] = true
	for e := range app.items {
		e.apps = slices.DeleteFunc(e.apps, func(other *application[T]) bool { return other == app })
		c.effects.Changed = append(c.effects.Changed, e.item)
	}
}

// EndApplication retires those of an application's items that the caller may see. The application is
// forgotten with its last lease.
func (c *Catalog[T]) EndApplication(name string, may cacheapi.Filter) {
	c.mu.Lock()
	defer c.unlock()
	c.retireApplication(name, func(k record.Key) bool { return may.AdmitsResource(k.Visibility, k.Reader) })
	for job, app := range c.apps {
		if job.App != name || !may.AdmitsResource(resource.Application, job.Reader) {
			continue
		}
		app.Ended = true
		c.dirtyApps[job] = true
		if app.leases == 0 {
			c.forgetApplication(app)
		}
	}
}

func (c *Catalog[T]) retireApplication(name string, match func(record.Key) bool) {
	for _, e := range c.entries {
		if e.spec.Visibility == resource.Application && e.spec.App == name && match(e.spec.Key) {
			c.retire(e)
		}
	}
}

// ForgetIdleApplications is for those whose end nobody reports.
func (c *Catalog[T]) ForgetIdleApplications(idle time.Duration) {
	c.mu.Lock()
	defer c.unlock()
	for _, app := range c.apps {
		if app.leases == 0 && time.Since(app.LastUsed) > idle {
			c.forgetApplication(app)
		}
	}
}

// Applications describes those that have not ended, in no order.
func (c *Catalog[T]) Applications() (all []resource.App) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for job, app := range c.apps {
		if app.granted && !app.Ended {
			all = append(all, resource.App{ID: job.App, User: job.User, Reader: job.Reader, Leases: app.leases, LastLease: app.LastLease})
		}
	}
	return all
}

// Knows reports whether a job may go on. After the loss of the store, any may.
func (c *Catalog[T]) Knows(job cacheapi.Job) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.leases[job.Lease]
	return c.apps[job] != nil || l != nil && l.Lessee() == record.Lessee{User: job.User, UID: job.Reader} || c.inGrace()
}

func (app *application[T]) record() *record.StoredApplication {
	r := &record.StoredApplication{Application: app.Application, Items: map[uint64]bool{}}
	for e, fill := range app.items {
		r.Items[e.spec.ID] = fill
	}
	return r
}
