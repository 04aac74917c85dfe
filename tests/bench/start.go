package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"syscall"
	"time"
)

// warmRepeats is how often a round repeats the warm jobs, whose targets are close.
const warmRepeats = 3

// startRun measures cells. Each is measured once in a round, however many cases ask for it.
type startRun struct {
	*scope
	shipments map[shipping]shipment
	answers   map[*job]string // what each job prints on the unpacked tree
	usages    map[cell][]usage
	failures  []error
}

// step measures some cells that share work.
type step struct {
	cells []cell
	run   func(*scope) error
}

func (h *harness) newStartRun() (*startRun, error) {
	var err error
	if systemPython, err = h.root.output("python3", "-c", "import sys; print(sys.executable)"); err != nil {
		return nil, err
	}
	s, err := h.newScope()
	return &startRun{scope: s, shipments: map[shipping]shipment{}, answers: map[*job]string{}, usages: map[cell][]usage{}}, err
}

// runStart reverses the order of the steps every round, so that drift in the machine's speed favours
// no peer. A step that fails takes only its own cells with it. It calls save after each whole round.
func (h *harness) runStart(cases []startCase, rounds int, save func()) ([]verdict, error) {
	r, err := h.newStartRun()
	if err != nil {
		return nil, err
	}
	var steps []step
	for _, cells := range groupCells(cases) {
		t := step{cells: cells}
		if r.attempt(cells, func() (err error) {
			t.run, err = r.prepare(cells)
			return err
		}) {
			steps = append(steps, t)
		}
	}
	for round := 1; round <= rounds && h.ctx.Err() == nil; round++ {
		began := time.Now()
		steps = slices.DeleteFunc(steps, func(t step) bool {
			return t.cells[0].runsIn(round) && !r.attempt(t.cells, func() error { return h.inScope(t.runAfterSync) })
		})
		slices.Reverse(steps)
		if h.ctx.Err() == nil {
			r.keepFigures(cases)
			save()
			log.Printf("start, round %d took %v", round, time.Since(began).Round(time.Second))
		}
	}
	return r.verdicts(cases), errors.Join(append(r.failures, r.remove())...)
}

func (t step) runAfterSync(s *scope) error {
	syscall.Sync()
	return t.run(s)
}

// attempt reports whether work has succeeded. A failure drops the cells' figures, but an interrupt keeps them.
func (r *startRun) attempt(cells []cell, work func() error) bool {
	if r.ctx.Err() != nil {
		return false
	}
	err := work()
	if err != nil && r.ctx.Err() == nil {
		log.Printf("%s FAILED: %v", cells[0].key(), err)
		r.failures = append(r.failures, fmt.Errorf("%s: %w", cells[0].key(), err))
		for _, c := range cells {
			delete(r.usages, c)
		}
	}
	return err == nil
}

// groupCells puts together the jobs that follow one unpacking, and the warm jobs with their peer.
func groupCells(cases []startCase) (groups [][]cell) {
	type key struct {
		job   *job
		way   *way
		input *input
	}
	places := map[key]int{}
	for _, c := range allCells() {
		if !slices.ContainsFunc(cases, func(wanted startCase) bool { return slices.Contains(wanted.cells, c) }) {
			continue
		}
		k := key{job: c.job, way: c.way}
		switch c.way.server {
		case unpacker, stockYARN:
			k = key{way: c.way, input: c.input()}
		case warmYarnfs, localTree:
			k = key{job: c.job}
		}
		if _, ok := places[k]; !ok {
			places[k], groups = len(groups), append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], c)
	}
	return groups
}

func allCells() (cells []cell) {
	for _, c := range figureCases {
		cells = append(cells, c.cells...)
	}
	return cells
}

func (r *startRun) learn(j *job) (err error) {
	if r.answers[j] == "" {
		r.answers[j], err = r.rightAnswer(j)
	}
	return err
}

// check returns work that runs the job, after the words of prefix, and fails on a wrong answer.
func (r *startRun) check(s *scope, j *job, root string, prefix ...string) func() error {
	return func() error {
		got, err := s.output(slices.Concat(prefix, j.argv(root))...)
		return cmp.Or(err, j.checkAnswer(got, r.answers[j]))
	}
}

// recorder takes the results of a measurement.
func (r *startRun) recorder(c cell) func(usage, error) error {
	return func(u usage, err error) error {
		if err == nil {
			r.usages[c] = append(r.usages[c], u)
			log.Printf("%s: %s, %s of CPU", c.key(), seconds.format(u.time), seconds.format(u.cpu))
		}
		return err
	}
}

// afterwards runs each job on a tree that has just been unpacked, and charges each the whole unpacking.
func (r *startRun) afterwards(s *scope, unpacking usage, tree string, cells []cell) error {
	for _, c := range cells {
		u, err := meter{}.measure(r.check(s, c.job, tree))
		if err := r.recorder(c)(unpacking.then(u), err); err != nil {
			return err
		}
	}
	return nil
}

func (r *startRun) figures(c cell, pick func(usage) float64) (figures samples) {
	for _, u := range r.usages[c] {
		figures = append(figures, pick(u))
	}
	return figures
}

func (r *startRun) times(c cell) samples {
	return r.figures(c, func(u usage) float64 { return u.time })
}

func (r *startRun) compare(j *job, ours, theirs *way) result {
	return result{unit: seconds, yarnfs: r.times(cell{j, ours}), peer: r.times(cell{j, theirs})}
}

func (r *startRun) keepFigures(cases []startCase) {
	for _, wanted := range cases {
		if wanted.judge == nil {
			for _, c := range wanted.cells {
				r.measured.add(c.key(), r.times(c))
			}
		}
	}
}

// verdicts has a row for each measured cell, and then for each target whose cells are all measured.
func (r *startRun) verdicts(cases []startCase) (all []verdict) {
	unmeasured := func(c cell) bool { return len(r.usages[c]) == 0 }
	for _, c := range slices.DeleteFunc(allCells(), unmeasured) {
		all = append(all, verdict{name: c.key(), title: c.job.title, result: r.describe(c), met: true})
	}
	for _, c := range cases {
		if c.judge != nil && !slices.ContainsFunc(c.cells, unmeasured) {
			result, met := c.judge(r)
			all = append(all, verdict{c.name, c.title, result, c.target, met})
		}
	}
	return all
}

// describe gives a cell's time, and the medians of its other costs.
func (r *startRun) describe(c cell) string {
	parts := []string{r.times(c).format(seconds)}
	add := func(u unit, what string, pick func(usage) float64) {
		if figure := r.figures(c, pick).median(); figure > 0 {
			parts = append(parts, u.format(figure)+" "+what)
		}
	}
	add(seconds, "of CPU", func(u usage) float64 { return u.cpu })
	add(megabytes, "sent", func(u usage) float64 { return u.sent })
	add(count, "NameNode calls", func(u usage) float64 { return u.calls })
	add(megabytes, "of memory", func(u usage) float64 { return u.memory })
	return strings.Join(parts, ", ")
}
