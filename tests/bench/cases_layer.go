package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
)

var layerCases = []benchCase{
	{"node/secure", "securing the conda archive with no free core, compared with unpacking it first", seconds, timesFaster(2), secureUnderLoad},
	{"node/bytecode-lazy", "all five packages without `.pyc`, second application, on the mount, compared with a writable tree", seconds, within(1.15), secondApplication("none")},
	{"node/bytecode-complete", "the same on the complete tree", seconds, within(1.15), secondApplication("eager")},
	{"node/layered-lease", "a new application's lease of 300 cached private files, with their layer", milliseconds, atMost(50, milliseconds), layeredLease},
	{"node/checked-first", "an application's first lease of the complete conda environment, with its check and layer", milliseconds, atMost(50, milliseconds), checkedLease(true)},
	{"node/checked-later", "that application's later leases", milliseconds, atMost(2, milliseconds), checkedLease(false)},
}

// keepCoresBusy runs two loops for each core, until the scope ends.
func (s *scope) keepCoresBusy() error {
	for range 2 * runtime.NumCPU() {
		loop := exec.CommandContext(s.ctx, "sh", "-c", "while :; do :; done")
		if err := loop.Start(); err != nil {
			return err
		}
		s.onRemove(func() error {
			_ = loop.Process.Kill()
			_ = loop.Wait() // it was killed
			return nil
		})
	}
	return nil
}

// secureUnderLoad goes from the request for the lease, and has a job start meanwhile.
func secureUnderLoad(s *scope) (trial, error) {
	env, err := s.ship(indexedTarGz)
	return trial{
		slow: true,
		yarnfs: func(s *scope) (float64, error) {
			m, err := s.startMount()
			if err := errors.Join(err, s.keepCoresBusy()); err != nil {
				return 0, err
			}
			job := make(chan error, 1)
			took, err := timed(func() error {
				lease, err := m.hold("job", control.LeaseRequest{Resources: []resource.Resource{{URL: env.url, Type: resource.Archive}}})
				if err != nil {
					job <- nil
					return err
				}
				go func() { job <- s.run(numpyJob.argv(lease.Resources[0].Path)...) }()
				return m.awaitSecured()
			})
			return took, errors.Join(err, <-job)
		},
		peer: func(s *scope) (float64, error) {
			if err := s.keepCoresBusy(); err != nil {
				return 0, err
			}
			return timed(func() error { return envTarGz.localize(s, s.dir) })
		},
	}, err
}

var envWithoutBytecode = &input{unpack: untar, root: link, local: func(h *harness) (string, error) {
	tree, err := envTarGz.tree(h.root)
	if err != nil {
		return "", err
	}
	return keep(filepath.Join(filepath.Dir(filepath.Dir(tree)), "no-pyc.tar.gz"), func(partial string) error {
		_, err := output(h.ctx, tree, "bash", "-o", "pipefail", "-c", `tar -c --exclude __pycache__ . | gzip -1 >"$1"`, "bash", partial)
		return err
	})
}}

// secondApplication lets both sides compile once, in the round that is discarded.
func secondApplication(fill string) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		env, err := s.ship(shipping{input: envWithoutBytecode, prepared: withIndex})
		if err != nil {
			return trial{}, err
		}
		m, err := s.startMount()
		if err := errors.Join(err, envWithoutBytecode.localize(s, s.dir)); err != nil {
			return trial{}, err
		}
		argv := fiveJob.argv(link)
		argv = []string{"env", "-u", "PYTHONDONTWRITEBYTECODE", argv[0], argv[2], argv[3]} // without -B
		want, err := s.output(argv...)
		measure := func(run func() (string, error)) measurement {
			return func(*scope) (float64, error) {
				return timed(func() error {
					got, err := run()
					return cmp.Or(err, fiveJob.checkAnswer(got, want))
				})
			}
		}
		return trial{
			yarnfs: measure(func() (string, error) { return m.run(env.flags("--fill", fill, "--visibility", "private"), argv...) }),
			peer:   measure(func() (string, error) { return s.output(argv...) }),
		}, err
	}
}

// layeredLease gives the median of a round's leases. Their reader is not root, as on a real node.
func layeredLease(s *scope) (trial, error) {
	const files, leases = 300, 20
	req := control.LeaseRequest{Reader: "nobody", Fill: resource.FillEager, EndsApp: true, App: "first", Writable: true}
	for i := range files {
		remote, err := s.upload(fmt.Sprint(i, ".jar"), bytes.NewReader(make([]byte, 64<<10)))
		if err != nil {
			return trial{}, err
		}
		req.Resources = append(req.Resources, resource.Resource{URL: remote.url, Type: resource.File, Visibility: resource.Private})
	}
	m, err := s.startMount()
	if err != nil {
		return trial{}, err
	}
	first, err := m.hold("first", req)
	for i, r := range first.Resources {
		req.Resources[i] = r.Resource
	}
	req.Fill = ""
	return trial{yarnfs: func(s *scope) (float64, error) {
		var waits samples
		for i := range leases {
			req.App = strconv.Itoa(i)
			start := time.Now()
			lease, err := m.client.Lease(s.ctx, req.App, req)
			if err != nil {
				return 0, err
			}
			waits = append(waits, time.Since(start).Seconds())
			last := lease.Resources[files-1].Path
			if !strings.HasPrefix(last, m.mountpoint+"-rw/") {
				return 0, fmt.Errorf("%s is in no layer", last)
			}
			err = os.Chmod(last, 0o700)
			_, releaseErr := m.client.Release(s.ctx, req.App)
			if err := errors.Join(err, releaseErr); err != nil {
				return 0, err
			}
			time.Sleep(50 * time.Millisecond) // for the deletion of the layer
		}
		return waits.median(), nil
	}}, err
}

// checkedLease gives the median of a round's leases, which are each of a new application or all of one.
// Nearly all of a first lease is one stat for each entry, so it takes longer on a busy node.
func checkedLease(newApps bool) func(*scope) (trial, error) {
	const leases = 30
	return func(s *scope) (trial, error) {
		env, err := s.ship(indexedTarGz)
		if err != nil {
			return trial{}, err
		}
		m, err := s.startMount()
		if err != nil {
			return trial{}, err
		}
		req := control.LeaseRequest{Reader: "nobody", Fill: resource.FillEager, App: "first", EndsApp: newApps, Writable: true,
			Resources: []resource.Resource{{URL: env.url, Type: resource.Archive, Visibility: resource.Private}}}
		first, err := m.hold("first", req)
		if err != nil {
			return trial{}, err
		}
		req.Fill, req.Resources[0] = "", first.Resources[0].Resource
		return trial{yarnfs: func(s *scope) (float64, error) {
			var waits samples
			for i := range leases {
				id := strconv.Itoa(i)
				if newApps {
					req.App = id
				}
				start := time.Now()
				lease, err := m.client.Lease(s.ctx, id, req)
				if err != nil {
					return 0, err
				}
				waits = append(waits, time.Since(start).Seconds())
				if liesOnMount(lease.Resources[0].Path, m.mountpoint) {
					return 0, fmt.Errorf("%s has not left the mount", lease.Resources[0].Path)
				}
				if _, err := m.client.Release(s.ctx, id); err != nil {
					return 0, err
				}
				time.Sleep(50 * time.Millisecond) // for the deletion of the layer
			}
			return waits.median(), nil
		}}, nil
	}
}
