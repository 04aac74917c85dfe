package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
)

var restartCases = []benchCase{
	{"node/kills", "median pause in 1,000 kills and reloads under readers and writers, with no error or wrong byte", milliseconds, atMost(200, milliseconds), killsUnderReaders},
}

const (
	restarts = 1000
	readers  = 3
	// The readers move through the file with the restarts, so that fetches are cut off to the end.
	bytesPerRestart = 1 << 20
	writtenBytes    = 2 << 20
)

func killsUnderReaders(s *scope) (trial, error) {
	want := make([]byte, (restarts+8)*bytesPerRestart)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(want)
	remote, err := s.upload("data", bytes.NewReader(want))
	if err != nil {
		return trial{}, err
	}
	written, err := s.upload("written", bytes.NewReader(want[:writtenBytes]))
	return trial{rounds: 1, yarnfs: func(s *scope) (float64, error) {
		m, err := s.startMount()
		if err != nil {
			return 0, err
		}
		lease, err := m.hold("readers", control.LeaseRequest{Fill: resource.FillNone, Resources: []resource.Resource{{URL: remote.url, Type: resource.File}}})
		if err != nil {
			return 0, err
		}
		load := &readLoad{path: lease.Resources[0].Path, want: want}
		group, ctx := errgroup.WithContext(s.ctx)
		ctx, stop := context.WithCancel(ctx)
		for seed := range uint64(readers) {
			group.Go(func() error { return load.read(ctx, seed) })
		}
		var writes atomic.Int64
		group.Go(func() error { return writeInLayers(ctx, m, written.url, want[:writtenBytes], &writes) })
		var pauses samples
		ways := []func(int) error{m.killServer, m.reload, m.killKeeper}
		group.Go(func() (err error) {
			defer stop()
			for i := 0; i < restarts && err == nil && ctx.Err() == nil; i++ {
				load.reach.Store(int64(i+4) * bytesPerRestart)
				load.longest.Store(0)
				err = m.replaceServer(ways[i%len(ways)])
				load.awaitReads(ctx, 10*readers)
				pauses = append(pauses, time.Duration(load.longest.Load()).Seconds())
			}
			return err
		})
		if err := group.Wait(); err != nil {
			return 0, err
		}
		log.Printf("the longest read around a restart took %s, among %d checked reads and %d jobs that wrote in a layer",
			pauses.format(milliseconds), load.reads.Load(), writes.Load())
		return pauses.median(), nil
	}}, err
}

// writeInLayers runs one job after another. Each gets a resource that is new to the node, copies it up by
// writing in it, and checks the result.
func writeInLayers(ctx context.Context, m *standingMount, url string, original []byte, jobs *atomic.Int64) error {
	for ; ctx.Err() == nil; jobs.Add(1) {
		id := fmt.Sprint("writer-", jobs.Load())
		lease, err := m.client.Lease(m.scope.ctx, id, control.LeaseRequest{App: id, EndsApp: true, Fill: resource.FillNone, Writable: true,
			Resources: []resource.Resource{{URL: url, Type: resource.File, Visibility: resource.Application}}})
		if err != nil {
			return err
		}
		err = editAndCheck(lease.Resources[0].Path, original, id)
		_, releaseErr := m.client.Release(m.scope.ctx, id)
		if err := errors.Join(err, releaseErr); err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
	}
	return nil
}

func editAndCheck(path string, original []byte, edit string) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(edit)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	got, err := os.ReadFile(path)
	if err == nil && !bytes.Equal(got, slices.Concat([]byte(edit), original[len(edit):])) {
		return errors.New("wrong bytes")
	}
	return err
}

// readLoad reads random ranges past the page cache, so that each is a request to the server.
type readLoad struct {
	path                  string
	want                  []byte
	reach, longest, reads atomic.Int64
}

func (l *readLoad) read(ctx context.Context, seed uint64) error {
	f, err := os.OpenFile(l.path, os.O_RDONLY|syscall.O_DIRECT, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	rng, got := rand.New(rand.NewPCG(seed, 0)), make([]byte, 64<<10)
	for ctx.Err() == nil {
		offset := max(0, l.reach.Load()-rng.Int64N(4*bytesPerRestart))
		start := time.Now()
		if _, err := io.ReadFull(io.NewSectionReader(f, offset, int64(len(got))), got); err != nil {
			return err
		}
		took := int64(time.Since(start))
		for old := l.longest.Load(); took > old && !l.longest.CompareAndSwap(old, took); {
			old = l.longest.Load()
		}
		if !bytes.Equal(got, l.want[offset:][:len(got)]) {
			return fmt.Errorf("wrong bytes at offset %d", offset)
		}
		l.reads.Add(1)
		time.Sleep(time.Millisecond)
	}
	return nil
}

func (l *readLoad) awaitReads(ctx context.Context, n int64) {
	for goal := l.reads.Load() + n; l.reads.Load() < goal && ctx.Err() == nil; {
		time.Sleep(time.Millisecond)
	}
}
