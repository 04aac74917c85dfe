package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
)

// prepare does all that is not timed, and returns one round of the cells.
func (r *startRun) prepare(cells []cell) (func(*scope) error, error) {
	for _, c := range cells {
		if err := r.learn(c.job); err != nil {
			return nil, err
		}
	}
	switch c := cells[0]; c.way.server {
	case coldYarnfs:
		return r.prepareCold(c)
	case ratarmount:
		return r.prepareRatarmount(c)
	case library:
		return r.prepareCopy(c)
	case stockYARN:
		return r.prepareYARN(cells)
	case unpacker:
		return r.prepareUnpacking(cells)
	default:
		return r.prepareWarm(cells)
	}
}

func (r *startRun) shipmentFor(c cell) (shipment, error) {
	if shipped, ok := r.shipments[c.shipping()]; ok {
		return shipped, nil
	}
	shipped, err := r.ship(c.shipping())
	if err == nil {
		r.shipments[c.shipping()] = shipped
	}
	return shipped, err
}

func (c cell) shipping() shipping {
	return shipping{c.input(), c.way.prepared, c.way.recorded, c.way.slow}
}

func (w *way) fillFlags() []string {
	if w.fill == "" {
		return nil
	}
	return []string{"--fill", w.fill}
}

// prepareCold times all of yarnfs run, with the start and end of its own mount.
func (r *startRun) prepareCold(c cell) (func(*scope) error, error) {
	shipped, err := r.shipmentFor(c)
	return func(s *scope) error {
		if err := errors.Join(shipped.reset(), shipped.intoPageCache()); err != nil {
			return err
		}
		run := slices.Concat([]string{s.yarnfs, "run", "--local-dirs", filepath.Join(s.dir, "cache"), shipped.network.clientFlag()},
			mountFlags, shipped.flags(c.way.fillFlags()...), []string{"--"})
		return r.recorder(c)(meter{network: shipped.network}.measure(r.check(s, c.job, c.input().root, run...)))
	}, err
}

func (r *startRun) prepareUnpacking(cells []cell) (func(*scope) error, error) {
	in := cells[0].input()
	archive, err := in.local(r.harness)
	return func(s *scope) error {
		if err := intoPageCache(archive); err != nil {
			return err
		}
		u, err := meter{}.measure(func() error { return in.localize(s, s.dir) })
		if err != nil {
			return err
		}
		return r.afterwards(s, u, link, cells)
	}, err
}

func (r *startRun) prepareRatarmount(c cell) (func(*scope) error, error) {
	archive, err := c.input().local(r.harness)
	if err != nil {
		return nil, err
	}
	command, err := r.ratarmountCommand(archive)
	return func(s *scope) error {
		if err := intoPageCache(command[len(command)-2:]...); err != nil { // the index and the archive
			return err
		}
		return r.recorder(c)(s.underRatarmount(command, r.check(s, c.job, link)))
	}, err
}

// prepareCopy times the copy alone; the job only checks it. The library runs in this process, so
// there is no figure for CPU or memory.
func (r *startRun) prepareCopy(c cell) (func(*scope) error, error) {
	shipped, err := r.shipmentFor(c)
	return func(s *scope) error {
		if err := shipped.intoPageCache(); err != nil {
			return err
		}
		u, err := meter{network: shipped.network, remote: true}.measure(func() error {
			client, err := shipped.network.client()
			if err != nil {
				return err
			}
			return errors.Join(client.CopyToLocal(shipped.path, filepath.Join(s.dir, link)), client.Close())
		})
		if err != nil {
			return err
		}
		return r.recorder(c)(u, r.check(s, c.job, link)())
	}, err
}

// prepareYARN lets a NodeManager localize the input as PUBLIC, so that the tree stays for the jobs.
// That can happen only once for each file.
func (r *startRun) prepareYARN(cells []cell) (func(*scope) error, error) {
	shipped, err := r.shipmentFor(cells[0])
	if err != nil {
		return nil, err
	}
	n := shipped.network
	localize := func(url, kind string) (hadooptest.YarnResult, error) {
		got, err := n.YarnRun("realpath "+link, hadooptest.YarnResource{URL: url, Link: link, Type: kind, Visibility: "PUBLIC"})
		if err == nil && got.ExitCode != 0 {
			err = fmt.Errorf("stock YARN gave %+v", got)
		}
		return got, err
	}
	if !n.hasYARN { // a first container loads the NodeManager's classes
		warmUp, err := r.uploadTo(n, "warm-up", strings.NewReader("content"))
		if err = errors.Join(err, n.withYARN()); err == nil {
			_, err = localize(warmUp.url, "FILE")
		}
		if err != nil {
			return nil, err
		}
	}
	nodeManager, err := n.PID("nodemanager1")
	return func(s *scope) error {
		var got hadooptest.YarnResult
		u, err := meter{daemons: []int{nodeManager}, remote: true, network: n}.measure(func() (err error) {
			got, err = localize(shipped.url, map[bool]string{false: "ARCHIVE", true: "FILE"}[shipped.input.plain])
			return err
		})
		if err != nil {
			return err
		}
		u.time = got.Localization.Seconds()
		return r.afterwards(s, u, strings.TrimSpace(got.Output), cells)
	}, err
}

// prepareWarm alternates the unpacked tree with standing mounts that have served the job before.
func (r *startRun) prepareWarm(cells []cell) (func(*scope) error, error) {
	var runs []func(*scope) error
	for _, c := range cells {
		prepare := r.prepareStanding
		if c.way.server == localTree {
			prepare = r.prepareTree
		}
		run, err := prepare(c)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	repeats := 1
	if len(runs) > 1 {
		repeats = warmRepeats
	}
	return func(s *scope) error {
		for repeat := range repeats {
			for i := range runs {
				if err := runs[(repeat+i)%len(runs)](s); err != nil {
					return err
				}
			}
		}
		return nil
	}, nil
}

func (r *startRun) prepareTree(c cell) (func(*scope) error, error) {
	tree, err := c.input().tree(r.scope)
	return func(s *scope) error { return r.recorder(c)(meter{}.measure(r.check(s, c.job, tree))) }, err
}

// prepareStanding counts the time of yarnfs run and its lease too.
func (r *startRun) prepareStanding(c cell) (func(*scope) error, error) {
	shipped, err := r.shipmentFor(c)
	if err != nil {
		return nil, err
	}
	node, err := r.child()
	if err != nil {
		return nil, err
	}
	m, err := node.startMount()
	if err != nil {
		return nil, err
	}
	flags := shipped.flags(c.way.fillFlags()...)
	job := r.check(node, c.job, link, m.command(flags)...)
	if err := errors.Join(job(), job()); err != nil {
		return nil, err
	}
	if through, err := m.leadsThroughFUSE(flags, link); err != nil || through != (c.way == warm) {
		return nil, errors.Join(fmt.Errorf("the link leads through the mount: %t", through), err)
	}
	return func(*scope) error {
		return r.recorder(c)(meter{daemons: []int{m.process.Pid}, network: shipped.network}.measure(job))
	}, nil
}
