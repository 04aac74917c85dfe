package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/yarnfs/yarnfs/internal/background"
)

// introduction is what a member says of itself to another.
type introduction struct {
	ID raft.ServerID `json:"id"`
	// Group is empty until it has been part of one.
	Group string `json:"group,omitempty"`
	// Names are its rm-ids, in order.
	Names []string `json:"names"`
	// HasSeed means that it was started with a single manager's records.
	HasSeed bool `json:"has_seed,omitempty"`
}

// roster decides who is in the group: at its founding, and when members are lost, added or removed.
type roster struct {
	wire    *wire
	state   *state
	name    string
	names   []string
	hasSeed bool
	pause   time.Duration
	log     *slog.Logger
}

func newRoster(opts Options, w *wire, s *state) *roster {
	return &roster{
		wire: w, state: s, name: opts.Name, names: slices.Sorted(maps.Keys(opts.Addresses)), hasSeed: opts.Seed != nil,
		pause: opts.Timeout / 10, log: slog.New(withoutRepeats(opts.Log.Handler())),
	}
}

func (r *roster) introduce() introduction {
	group := r.state.group()
	return introduction{ID: r.wire.self, Group: group, Names: r.names, HasSeed: r.hasSeed && group == ""}
}

// meet returns the introductions of those members that answer, and what is wrong with any. One with other
// rm-ids is in both.
func (r *roster) meet(ctx context.Context, names []string) (map[string]introduction, error) {
	answers, problems := make([]introduction, len(names)), make([]error, len(names))
	var calls sync.WaitGroup
	for i, name := range names {
		calls.Go(func() { answers[i], problems[i] = r.wire.meet(ctx, name) })
	}
	calls.Wait()
	met := map[string]introduction{}
	for i, name := range names {
		if problems[i] != nil {
			problems[i] = fmt.Errorf("%s: %w", name, problems[i])
			continue
		}
		met[name] = answers[i]
		if !slices.Equal(answers[i].Names, r.names) {
			problems[i] = fmt.Errorf("%s has other rm-ids: %s", name, strings.Join(answers[i].Names, ","))
		}
	}
	return met, errors.Join(problems...)
}

func (r *roster) others() []string {
	return slices.DeleteFunc(slices.Clone(r.names), func(name string) bool { return name == r.name })
}

// awaitGroup returns nil once another member has a group. It returns the voters if this one is to found it.
//
// A founding needs every member. A majority would not do, since two new disks could then start afresh
// while the third, which has the records, is down.
func (r *roster) awaitGroup(ctx context.Context) (*raft.Configuration, error) {
	for {
		met, problem := r.meet(ctx, r.others())
		met[r.name] = r.introduce()
		var seeded []string
		var voters raft.Configuration
		for _, name := range slices.Sorted(maps.Keys(met)) {
			switch other := met[name]; {
			case other.Group != "" && r.hasSeed:
				return nil, fmt.Errorf("%s is in a group already, which lacks the applications in this state dir; "+
					"move its resourcemanager.db away to give them up and join", name)
			case other.Group != "":
				return nil, nil
			case other.HasSeed:
				seeded = append(seeded, name)
			}
			voters.Servers = append(voters.Servers, raft.Server{ID: met[name].ID, Address: raft.ServerAddress(met[name].ID)})
		}
		founder := append(seeded, r.names[0])[0]
		switch {
		case len(seeded) > 1 && r.hasSeed:
			return nil, fmt.Errorf("%s each have the state of a single resource manager, and a group starts from one; "+
				"move resourcemanager.db away on all but that one", strings.Join(seeded, " and "))
		case problem != nil:
			r.log.Warn("the group forms once all of its members have started", "missing", problem.Error())
		case founder == r.name:
			return &voters, nil
		}
		if err := background.Sleep(ctx, r.pause); err != nil {
			return nil, err
		}
	}
}

// explain logs why the group may have no leader.
func (r *roster) explain(ctx context.Context, voters []raft.ServerID) {
	met, problem := r.meet(ctx, r.others())
	met[r.name] = r.introduce()
	for name, other := range met {
		if !slices.Contains(voters, other.ID) {
			problem = errors.Join(problem, fmt.Errorf("%s has a new state dir, which votes only once a leader has added it", name))
		}
	}
	switch {
	case ctx.Err() != nil:
	case problem == nil:
		r.log.Warn("no resource manager is active, though all members answer; a slow disk or network may hold up the election")
	default:
		r.log.Warn("no resource manager is active, since that needs most of the group", "missing", problem.Error())
	}
}

// tend makes the group's voters those that the leader's configuration lists.
func (r *roster) tend(term *Term) {
	voters := map[string]raft.ServerID{}
	for _, id := range term.member.voters() {
		name, _ := splitID(id)
		voters[name] = id
	}
	absent := slices.DeleteFunc(r.others(), func(name string) bool {
		return term.member.transport.follows(voters[name], term.raftTerm, 0)
	})
	met, problem := r.meet(term.ctx, absent)
	if problem != nil && term.ctx.Err() == nil {
		r.log.Warn("the group is not whole", "missing", problem.Error())
	}
	for name, other := range met {
		if other.ID != voters[name] && slices.Equal(other.Names, r.names) && !other.HasSeed {
			r.admit(term, other, voters[name])
		}
	}
	maps.DeleteFunc(voters, func(name string, _ raft.ServerID) bool { return slices.Contains(r.names, name) })
	if len(voters) == 0 {
		return
	}
	// All must have the new list first, or the next leader would add the member again.
	if _, problem := r.meet(term.ctx, r.others()); problem == nil {
		for _, id := range voters {
			r.change(term, "member removed", id, term.member.raft.RemoveServer)
		}
	}
}

// admit first removes the member's former incarnation, if it has one, which can never vote again.
func (r *roster) admit(term *Term, other introduction, former raft.ServerID) {
	if other.Group != "" && other.Group != term.Group() {
		r.log.Error("a member has the records of another group; to give them up, delete the folder named group in its state dir", "member", other.ID)
		return
	}
	// The newcomer starts from the last snapshot, and refuses its vote to any member that this does not list. With
	// an old one, the group could not elect anyone if the leader died before the newcomer had caught up.
	if err := await(term.ctx, func() raft.Future { return term.member.raft.Snapshot() }); err != nil {
		r.log.Warn("the snapshot for a new member failed", "member", other.ID, "error", err)
		return
	}
	if former != "" && !r.change(term, "member removed, since it has another state dir now", former, term.member.raft.RemoveServer) {
		return
	}
	r.change(term, "member added", other.ID, func(id raft.ServerID, previous uint64, timeout time.Duration) raft.IndexFuture {
		return term.member.raft.AddVoter(id, raft.ServerAddress(id), previous, timeout)
	})
}

// change reports whether request has succeeded. After a failure the next round, or leader, tries again.
func (r *roster) change(term *Term, done string, id raft.ServerID, request func(raft.ServerID, uint64, time.Duration) raft.IndexFuture) bool {
	term.lastChange.Store(math.MaxUint64) // nobody has it until it is known
	err := await(term.ctx, func() raft.Future { return request(id, 0, 0) })
	term.lastChange.Store(term.member.raft.LastIndex())
	if err != nil {
		r.log.Warn("the group's members could not be changed", "member", id, "error", err)
		return false
	}
	r.log.Info(done, "member", id)
	return true
}
