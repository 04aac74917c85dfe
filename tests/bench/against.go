package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
)

// compareWith takes yarnfs's own figure of each case with this binary and with another, in turn. It shows
// what a change has cost or gained, so it runs no peer and writes no page.
func (h *harness) compareWith(other string, cases selection, rounds int) (err error) {
	if other, err = filepath.Abs(other); err != nil {
		return err
	}
	r, err := h.newStartRun()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.remove()) }()
	for _, c := range slices.Concat(r.ownCells(cases.start), cases.other) {
		both, err := h.runCase(h.withBoth(c, other), rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Printf("%.2f  %s: %s, compared with %s\n", both.ratio(), c.name, both.yarnfs.format(c.unit), both.peer.format(c.unit))
	}
	return nil
}

// ownCells makes a case of each cell that yarnfs serves.
func (r *startRun) ownCells(cases []startCase) (own []benchCase) {
	for _, c := range slices.Concat(groupCells(cases)...) {
		if c.way.server != coldYarnfs && c.way.server != warmYarnfs {
			continue
		}
		own = append(own, benchCase{name: c.key(), unit: seconds, prepare: func(*scope) (trial, error) {
			run, err := r.prepare([]cell{c})
			return trial{yarnfs: func(s *scope) (float64, error) {
				delete(r.usages, c)
				syscall.Sync()
				if err := run(s); err != nil {
					return 0, err
				}
				return r.times(c).median(), nil
			}}, err
		}})
	}
	return own
}

// withBoth makes the other binary a case's peer.
func (h *harness) withBoth(c benchCase, other string) benchCase {
	useOther := func() (undo func()) {
		ours := h.yarnfs
		h.yarnfs = other
		return func() { h.yarnfs = ours }
	}
	prepare := c.prepare
	c.prepare = func(s *scope) (trial, error) {
		ours, err := prepare(s)
		if err != nil {
			return trial{}, err
		}
		second, err := s.child()
		if err != nil {
			return trial{}, err
		}
		defer useOther()()
		theirs, err := prepare(second)
		ours.peer = func(s *scope) (float64, error) {
			defer useOther()()
			return theirs.yarnfs(s)
		}
		return ours, err
	}
	return c
}
