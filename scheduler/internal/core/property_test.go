package core

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// TestMain fixes the seed. -rapid.seed=0 takes a new one.
func TestMain(m *testing.M) {
	checks := "30"
	if soak.On() {
		checks = "1000"
	}
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": checks} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

type failer interface{ Fatalf(string, ...any) }

// checkBooks works out each running sum and index afresh.
func checkBooks(t failer, s *Scheduler) {
	checkNodes(t, s)
	sums, apps := map[*books]*books{}, map[*app]bool{}
	count := func(a *app, change func(*books)) {
		a.book(func(b *books) {
			if sums[b] == nil {
				sums[b] = new(books)
			}
			change(sums[b])
		})
	}
	for _, n := range s.nodes {
		for _, c := range n.containers {
			apps[c.app] = true
			count(c.app, func(b *books) {
				b.usage.use(c.Size, 1)
				if c.Master {
					b.masters.use(c.Size, 1)
				}
				if c.doomed() {
					b.doomed = add(b.doomed, c.Size, 1)
				}
			})
		}
		for _, h := range n.earmarks {
			count(h.app, func(b *books) {
				b.usage.reserve(h.size, 1)
				if h.promise {
					b.promised = add(b.promised, h.size, 1)
				}
			})
		}
	}
	for _, a := range s.apps {
		apps[a] = true
		size, masters := a.demand(nil)
		count(a, func(b *books) { b.usage.want(size, masters) })
		asks := 0
		for _, r := range a.requests {
			count(a, func(b *books) { b.usage.want(r.size, r.total) })
			asks += r.askCount()
			if slices.Contains(a.open, r) != (r.total > 0) || r.earmarks > r.total {
				t.Fatalf("%s has %+v, and its open requests are %v", a.ID, r, a.open)
			}
		}
		if asks != a.askCount || s.queues[a.Queue] != a.queue {
			t.Fatalf("%s is %+v, and has %d asks", a.ID, a, asks)
		}
	}
	check := func(name string, kept *books) {
		if sum := cmp.Or(sums[kept], new(books)); *sum != *kept {
			t.Fatalf("%s counts %+v, and has %+v", name, *kept, *sum)
		}
	}
	for a := range apps {
		check(string(a.ID), &a.books)
	}
	for path, q := range s.queues {
		check(path, &q.books)
		for name, u := range q.users {
			check(name, &u.books)
		}
	}
}

func checkNodes(t failer, s *Scheduler) {
	var capacity, free api.Size
	members := map[string]int{}
	for _, n := range s.nodes {
		var used, earmarked api.Size
		for _, c := range n.containers {
			used = add(used, c.Size, 1)
		}
		for _, h := range n.earmarks {
			earmarked = add(earmarked, h.size, 1)
		}
		if used != n.used || earmarked != n.earmarked {
			t.Fatalf("%s counts %v and %v, and has %v and %v", n.ID, n.used, n.earmarked, used, earmarked)
		}
		if n.usable {
			capacity, free = add(capacity, n.Total, 1), add(free, larger(add(n.Total, used, -1), api.Size{}), 1)
			for _, name := range n.placeNames() {
				members[name]++
			}
		} else {
			capacity = add(capacity, used, 1)
		}
	}
	if capacity != s.capacity || free != s.free {
		t.Fatalf("the sums are %v and %v; want %v and %v", s.capacity, s.free, capacity, free)
	}
	for name, x := range s.places {
		var last *node
		x.find(api.Size{}, false, func(n *node) bool {
			if last != nil && !last.before(&n.standing) {
				t.Fatalf("%s comes before %s in %s", last.ID, n.ID, name)
			}
			last = n
			members[name]--
			return false
		})
		if members[name] != 0 {
			t.Fatalf("%s lacks %d nodes", name, members[name])
		}
	}
}

// model is what the caller has said, kept apart from the scheduler's own books.
type model struct {
	asks      map[modelKey]api.Ask
	blacklist map[[2]string]bool
	nodes     map[string]Node
	usable    map[string]bool
	granted   []*Container
}

type modelKey struct {
	app api.AppID
	requestKey
	place string
}

func (m *model) at(k modelKey, place string) api.Ask { k.place = place; return m.asks[k] }

func (m *model) couldPlace(k modelKey, n Node) bool {
	total, host, rack := m.at(k, "*"), m.at(k, n.Host), m.at(k, n.Rack)
	room := n.Total
	for _, c := range m.granted {
		if c.Node == n.ID {
			room = add(room, c.Size, -1)
		}
	}
	banned := m.blacklist[[2]string{string(k.app), n.Host}] || m.blacklist[[2]string{string(k.app), n.Rack}]
	return m.usable[n.ID] && !banned && total.Count > 0 && fits(total.Size, room) &&
		(host.Count > 0 || rack.Count > 0 && !rack.Strict || rack.Count == 0 && !total.Strict)
}

func (m *model) take(t *rapid.T, c *Container) {
	k, n := modelKey{app: c.App, requestKey: requestKey{c.Priority, c.RequestID}}, m.nodes[c.Node]
	if !m.couldPlace(k, n) || c.Size != m.at(k, "*").Size {
		t.Fatalf("%+v was not asked for, or does not fit", c)
	}
	for _, k.place = range []string{n.Host, n.Rack, "*"} {
		if a := m.asks[k]; a.Count > 0 {
			a.Count--
			m.asks[k] = a
		}
	}
	m.granted = append(m.granted, c)
}

// checkNothingIdle looks at each application's first request, since that may hold up the others.
func (m *model) checkNothingIdle(t *rapid.T) {
	first := map[api.AppID]modelKey{}
	for k, a := range m.asks {
		old, seen := first[k.app]
		if k.place == "*" && a.Count > 0 && (!seen || k.priority < old.priority || k.priority == old.priority && k.id < old.id) {
			first[k.app] = k
		}
	}
	for _, k := range first {
		for _, n := range m.nodes {
			if m.couldPlace(k, n) {
				t.Fatalf("%+v waits, and %s has room", k, n.ID)
			}
		}
	}
}

func (m *model) clear(id api.AppID) {
	maps.DeleteFunc(m.asks, func(k modelKey, _ api.Ask) bool { return k.app == id })
	maps.DeleteFunc(m.blacklist, func(k [2]string, _ bool) bool { return k[0] == string(id) })
}

var (
	someApp   = rapid.SampledFrom([]api.AppID{"a", "b", "c"})
	somePlace = rapid.SampledFrom([]string{"h0", "h1", "h2", "h3", "/r0", "/r1"})
	someSize  = rapid.Custom(func(t *rapid.T) api.Size {
		return api.Size{MemoryMB: 64 * rapid.Int64Range(1, 4).Draw(t, "memory"), VCores: rapid.Int64Range(1, 3).Draw(t, "vcores")}
	})
	someNode = rapid.Custom(func(t *rapid.T) Node {
		i := rapid.IntRange(0, 7).Draw(t, "node")
		return Node{ID: fmt.Sprint("n", i), Host: fmt.Sprint("h", i%4), Rack: fmt.Sprint("/r", i%2), Total: add(api.Size{}, someSize.Draw(t, "total"), 3)}
	})
	someAsk = rapid.Custom(func(t *rapid.T) api.Ask {
		return api.Ask{
			Priority: rapid.IntRange(0, 1).Draw(t, "priority"), RequestID: rapid.Int64Range(0, 1).Draw(t, "id"),
			Place: rapid.OneOf(rapid.Just("*"), somePlace).Draw(t, "place"), Size: someSize.Draw(t, "size"),
			Count: rapid.IntRange(0, 5).Draw(t, "count"), Strict: rapid.IntRange(0, 3).Draw(t, "strict") == 3,
		}
	})
)

// Two schedulers get the same calls, and must agree.
func TestGrantsAreAskedForFitAndLeaveNothingIdle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		conf := Config{Min: mb(64), Max: api.Size{MemoryMB: 256, VCores: 3}}
		s, twin, twins := New(conf), New(conf), map[*Container]*Container{}
		both := func(call func(*Scheduler)) { call(s); call(twin) }
		m := &model{asks: map[modelKey]api.Ask{}, blacklist: map[[2]string]bool{}, nodes: map[string]Node{}, usable: map[string]bool{}}
		setNode := func(t *rapid.T) {
			n := someNode.Draw(t, "node")
			both(func(s *Scheduler) { s.SetNode(n) })
			if _, known := m.nodes[n.ID]; !known {
				m.usable[n.ID] = true
			}
			m.nodes[n.ID] = n
		}
		for range 4 {
			setNode(t)
		}
		for _, id := range []api.AppID{"a", "b", "c"} {
			both(func(s *Scheduler) { s.AddApp(App{ID: id}) })
		}
		t.Repeat(map[string]func(*rapid.T){
			"set node": setNode,
			"usable": func(t *rapid.T) {
				id := someNode.Draw(t, "node").ID
				m.usable[id] = !m.usable[id]
				both(func(s *Scheduler) { s.SetUsable(id, m.usable[id]) })
			},
			"remove node": func(t *rapid.T) {
				id := someNode.Draw(t, "node").ID
				both(func(s *Scheduler) { s.RemoveNode(id) })
				delete(m.nodes, id)
				m.granted = slices.DeleteFunc(m.granted, func(c *Container) bool { return c.Node == id })
			},
			"submit anew": func(t *rapid.T) {
				id := someApp.Draw(t, "app")
				both(func(s *Scheduler) { s.RemoveApp(id); s.AddApp(App{ID: id}) })
				m.clear(id)
			},
			"ask": func(t *rapid.T) {
				id, asks := someApp.Draw(t, "app"), rapid.SliceOfN(someAsk, 3, 12).Draw(t, "asks")
				_ = twin.Ask(id, asks)
				if s.Ask(id, asks) == nil {
					for _, a := range asks {
						m.asks[modelKey{id, requestKey{a.Priority, a.RequestID}, a.Place}] = a
					}
				}
			},
			"blacklist": func(t *rapid.T) {
				id, on, off := someApp.Draw(t, "app"), somePlace.Draw(t, "on"), somePlace.Draw(t, "off")
				both(func(s *Scheduler) { _ = s.Blacklist(id, []string{on}, []string{off}) })
				m.blacklist[[2]string{string(id), on}] = true
				m.blacklist[[2]string{string(id), off}] = false
			},
			"release": func(t *rapid.T) {
				if len(m.granted) > 0 {
					i := rapid.IntRange(0, len(m.granted)-1).Draw(t, "container")
					s.Free(m.granted[i])
					twin.Free(twins[m.granted[i]])
					m.granted = slices.Delete(m.granted, i, i+1)
				}
			},
			"schedule": func(t *rapid.T) {
				granted, others := s.Schedule(start).Granted, twin.Schedule(start).Granted
				if spell(granted) != spell(others) {
					t.Fatalf("the same calls gave %q and %q", spell(granted), spell(others))
				}
				for i, c := range granted {
					m.take(t, c)
					twins[c] = others[i]
				}
				m.checkNothingIdle(t)
			},
			"": func(t *rapid.T) { checkBooks(t, s) },
		})
	})
}

// Each master asks for its containers at once, and ends when they have.
func TestEveryApplicationEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := New(Config{Min: mb(64), Max: api.Size{MemoryMB: 1024, VCores: 9}, MasterShare: rapid.Float64Range(0, 1).Draw(t, "share")})
		for _, n := range rapid.SliceOfN(someNode, 1, 3).Draw(t, "nodes") {
			s.SetNode(n)
		}
		left, sizes := map[api.AppID]int{}, map[api.AppID]api.Size{}
		for i := range rapid.IntRange(1, 12).Draw(t, "apps") {
			spec := App{ID: api.NewAppID(1, i), MasterSize: someSize.Draw(t, "master")}
			if _, err := s.Admit(spec); err == nil {
				s.AddApp(spec)
				s.AskMaster(spec.ID)
				left[spec.ID], sizes[spec.ID] = rapid.IntRange(1, 3).Draw(t, "count"), add(api.Size{}, someSize.Draw(t, "size"), 2)
			}
		}
		masters := map[api.AppID]*Container{}
		end := func(id api.AppID) { s.RemoveApp(id); s.Free(masters[id]); delete(left, id) }
		for now, round := start, 0; len(left) > 0; round++ {
			plan := s.Schedule(now)
			if idle := len(plan.Granted)+len(plan.Preempt) == 0; idle && plan.Wake.IsZero() || round > 1000 {
				t.Fatalf("after %d rounds these are stuck: %v", round, left)
			} else if idle {
				now = plan.Wake
			}
			for _, c := range plan.Preempt {
				s.Free(c)
				s.ClearAsks(c.App)
				s.AskMaster(c.App)
			}
			for _, c := range plan.Granted {
				if c.Master {
					masters[c.App] = c
					if s.Ask(c.App, []api.Ask{{Count: left[c.App], Size: sizes[c.App]}}) != nil {
						end(c.App)
					}
					continue
				}
				s.Free(c)
				left[c.App]--
				if left[c.App] == 0 {
					end(c.App)
				}
			}
			checkBooks(t, s)
		}
	})
}
