package main

import (
	"errors"
	"fmt"
	"log"
	"slices"
	"syscall"
)

// warmRepeats is how often a round repeats the warm jobs, whose targets are close.
const warmRepeats = 3

// startRun measures cells. Each is measured once in a round, however many cases ask for it.
type startRun struct {
	*scope
	shipments map[shipping]shipment
	answers   map[*job]string // what each job prints on the unpacked tree
	usages    map[cell][]usage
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
	return &startRun{s, map[shipping]shipment{}, map[*job]string{}, map[cell][]usage{}}, err
}

// runStart reverses the order of the steps every round, so that drift in the machine's speed favours
// no peer. A step that fails takes only its own cells with it.
func (h *harness) runStart(cases []startCase, rounds int) (rows []row, err error) {
	r, err := h.newStartRun()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.remove()) }()
	var failures []error
	failed := func(cells []cell, err error) bool {
		if err != nil && h.ctx.Err() == nil {
			failures = append(failures, fmt.Errorf("%s, %s: %w", cells[0].job.title, cells[0].way.title, err))
			log.Print(failures[len(failures)-1])
		}
		if err != nil {
			for _, c := range cells {
				delete(r.usages, c)
			}
		}
		return err != nil
	}
	var steps []step
	for _, cells := range groupCells(cases) {
		if h.ctx.Err() != nil {
			break
		}
		if run, err := r.prepare(cells); !failed(cells, err) {
			steps = append(steps, step{cells, run})
		}
	}
	for round := 1; round <= rounds; round++ {
		log.Printf("round %d", round)
		steps = slices.DeleteFunc(steps, func(t step) bool {
			err := h.inScope(func(s *scope) error {
				syscall.Sync()
				return t.run(s)
			})
			return failed(t.cells, err) || t.cells[0].once()
		})
		slices.Reverse(steps)
	}
	return r.rows(cases), errors.Join(append(failures, h.ctx.Err())...)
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
		switch c.way.peer {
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

// learn notes the job's right answer. That also brings the job's files into the page cache.
func (r *startRun) learn(j *job) error {
	if r.answers[j] != "" {
		return nil
	}
	tree, err := j.input.tree(r.scope)
	if err == nil {
		r.answers[j], err = r.output(j.argv(tree)...)
	}
	if err == nil && r.answers[j] == "" {
		return errors.New("the job prints nothing to check")
	}
	return err
}

// check returns work that runs the job, after the words of prefix, and fails on a wrong answer.
func (r *startRun) check(s *scope, j *job, root string, prefix ...string) func() error {
	return func() error {
		got, err := s.output(slices.Concat(prefix, j.argv(root))...)
		if err == nil && got != r.answers[j] {
			return fmt.Errorf("%s printed %.200q, but %.200q on the unpacked tree", j.title, got, r.answers[j])
		}
		return err
	}
}

// recorder takes the results of a measurement.
func (r *startRun) recorder(c cell) func(usage, error) error {
	return func(u usage, err error) error {
		if err == nil {
			r.usages[c] = append(r.usages[c], u)
			log.Printf("%s, %s: %s, %s of CPU", c.job.name, c.way.title, seconds.format(u.time), seconds.format(u.cpu))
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
	return result{yarnfs: r.times(cell{j, ours}), baseline: r.times(cell{j, theirs})}
}

func (r *startRun) rows(cases []startCase) (rows []row) {
	unmeasured := func(c cell) bool { return len(r.usages[c]) == 0 }
	for _, c := range cases {
		if c.judge != nil && !slices.ContainsFunc(c.cells, unmeasured) {
			result, met := c.judge(r)
			rows = append(rows, row{targetsTable, []string{c.title, result, verdict(c.target, met)}})
		}
	}
	for _, c := range slices.DeleteFunc(allCells(), unmeasured) {
		median := func(u unit, pick func(usage) float64) string {
			if figure := r.figures(c, pick).median(); figure > 0 {
				return u.format(figure)
			}
			return ""
		}
		rows = append(rows, row{figuresTable, []string{
			c.job.title, c.way.title, r.times(c).format(seconds),
			median(seconds, func(u usage) float64 { return u.cpu }),
			median(megabytes, func(u usage) float64 { return u.sent }),
			median(count, func(u usage) float64 { return u.calls }),
			median(megabytes, func(u usage) float64 { return u.memory }),
			fmt.Sprint(len(r.usages[c])),
		}})
	}
	return rows
}
