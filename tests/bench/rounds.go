package main

import (
	"log"
	"slices"
	"sync"
)

// benchCase is one figure of yarnfs's, and perhaps a peer's to compare it with.
type benchCase struct {
	name   string // what -run matches
	title  string
	unit   unit
	target target
	// prepare does the work that the rounds share. It is not timed.
	prepare func(*scope) (trial, error)
}

// trial is one round of a case. Each measurement gets a scope of its own.
type trial struct {
	yarnfs measurement
	peer   measurement // nil if the target is absolute
	// rounds, if set, replaces -rounds and leaves out the warm-up.
	rounds int
	// slow halves -rounds and leaves out the warm-up. It is for long measurements with little noise.
	slow bool
}

// probe does one run, and says what it found.
type probe[T any] = func(*scope) (T, error)

type measurement = probe[float64]

// span gives the numbers of the first and the last round. Round 0 warms the page cache and Hadoop's JVMs,
// and does not count.
func (t trial) span(rounds int) (first, last int) {
	switch {
	case t.rounds > 0:
		return 1, t.rounds
	case t.slow:
		return 1, (rounds + 1) / 2
	default:
		return 0, rounds
	}
}

// runCase interleaves yarnfs with its peer and swaps their order every round, so that drift in the
// machine's speed favours neither.
func (h *harness) runCase(c benchCase, rounds int) (result, error) {
	type side struct {
		name    string
		measure measurement
		samples *samples
	}
	r := result{unit: c.unit}
	err := h.inScope(func(s *scope) error {
		t, err := c.prepare(s)
		if err != nil {
			return err
		}
		sides := []side{{"yarnfs", t.yarnfs, &r.yarnfs}}
		if t.peer != nil {
			sides = append(sides, side{"peer", t.peer, &r.peer})
		}
		for round, last := t.span(rounds); round <= last; round++ {
			for _, side := range sides {
				figure, err := runProbe(h, side.measure)
				if err != nil {
					return err
				}
				log.Printf("%s, round %d: %s %s", c.name, round, side.name, c.unit.format(figure))
				if round > 0 {
					*side.samples = append(*side.samples, figure)
				}
			}
			slices.Reverse(sides)
		}
		return nil
	})
	return r, err
}

// runProbe gives p a scope that ends with it.
func runProbe[T any](h *harness, p probe[T]) (found T, err error) {
	err = h.inScope(func(s *scope) (err error) {
		found, err = p(s)
		return err
	})
	return found, err
}

// sharedRounds runs several probes in turn, so that several cases can report on one interleaved run.
type sharedRounds[T any] struct {
	probes []probe[T]
	rounds *[][]T
}

// sharedKey has the binary, since -against measures two.
type sharedKey struct{ name, binary string }

// share joins the rounds that earlier cases have run under this name. Their probes must be alike.
func share[T any](s *scope, name string, probes ...probe[T]) sharedRounds[T] {
	key := sharedKey{name, s.yarnfs}
	if s.shared[key] == nil {
		s.shared[key] = new([][]T)
	}
	return sharedRounds[T]{probes, s.shared[key].(*[][]T)}
}

// figure reports on one of the probes. It runs a round only if no other measurement has.
func (r sharedRounds[T]) figure(index int, of func(T) float64) measurement {
	next := 0
	return func(s *scope) (float64, error) {
		if next == len(*r.rounds) {
			if err := r.runRound(s.harness); err != nil {
				return 0, err
			}
		}
		next++
		return of((*r.rounds)[next-1][index]), nil
	}
}

func (r sharedRounds[T]) runRound(h *harness) (err error) {
	round := make([]T, len(r.probes))
	for i := range r.probes {
		if len(*r.rounds)%2 == 1 {
			i = len(r.probes) - 1 - i
		}
		if round[i], err = runProbe(h, r.probes[i]); err != nil {
			return err
		}
	}
	*r.rounds = append(*r.rounds, round)
	return nil
}

// lazily prepares a probe at its first run, so that a case whose shared rounds have all been run prepares nothing.
func lazily[T any](prepare func() (probe[T], error)) probe[T] {
	prepared := sync.OnceValues(prepare)
	return func(s *scope) (found T, err error) {
		p, err := prepared()
		if err != nil {
			return found, err
		}
		return p(s)
	}
}
