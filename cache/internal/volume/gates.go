package volume

import (
	"context"
	"fmt"
	"io"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// A disk can hang in two ways. One that is frozen, or whose journal is stuck, takes no change but can be read.
// One whose device does not answer does neither. So a volume has a gate for each, and all work on its disk
// goes through one of them.

// Read runs work that changes nothing on the disk. diskhealth.Call has the rules for it.
func Read[T any](ctx context.Context, v *Volume, work func(context.Context) (T, error)) (T, error) {
	result, err := diskhealth.Call(ctx, v.Reads, work)
	return result, v.markHung(err)
}

// Write is Read for work that may change the disk.
func Write[T any](ctx context.Context, v *Volume, work func(context.Context) (T, error)) (T, error) {
	result, err := diskhealth.Call(ctx, v.Writes, work)
	return result, v.markHung(err)
}

// Change is Write without a result.
func (v *Volume) Change(ctx context.Context, work func(context.Context) error) error {
	_, err := Write(ctx, v, func(ctx context.Context) (any, error) { return nil, work(ctx) })
	return err
}

// Look is Read for short work without a result.
func (v *Volume) Look(work func() error) error { return v.markHung(v.Reads.Do(work)) }

// Ask is Read for a short question. A disk that hangs gives the zero value.
func Ask[T any](v *Volume, question func() T) T {
	answer, _ := diskhealth.Ask(v.Reads, func() (T, error) { return question(), nil })
	return answer
}

// Reader puts each read of a file on this disk through the gate.
func (v *Volume) Reader(file io.Reader) io.Reader { return gatedReader{v, file} }

type gatedReader struct {
	volume *Volume
	file   io.Reader
}

func (r gatedReader) Read(p []byte) (int, error) {
	read, err := Read(context.Background(), r.volume, func(context.Context) ([]byte, error) {
		own := make([]byte, len(p)) // the read may outlast this call
		n, err := r.file.Read(own)
		return own[:n], err
	})
	return copy(p, read), err
}

// markHung makes the error of a shut gate a fault that names the disk.
func (v *Volume) markHung(err error) error {
	if disk.IsHung(err) && !disk.IsFault(err) {
		return disk.Fault(fmt.Errorf("%s: %w", v.Dir, err))
	}
	return err
}

// Hung reports whether the disk takes no change, or cannot even be read.
func (v *Volume) Hung() bool { return v.Writes.Hung() || v.Reads.Hung() }

// watch keeps the gates true to the disk, until the set is closed.
func (v *Volume) watch() {
	s := v.set
	peek := func() { disk.Peek(v.Dir, s.Hook) }
	touch := func() {
		disk.Touch(v.Dir, s.Hook)
		peek()
	}
	s.watchers.Go(func() { v.Reads.Watch(s.watchers.Context(), s.Rules.Timeout, peek, v.report("reads")) })
	s.watchers.Go(func() { v.Writes.Watch(s.watchers.Context(), s.Rules.Timeout, touch, v.report("writes")) })
}

func (v *Volume) report(what string) func(hung bool) {
	return func(hung bool) {
		if hung {
			v.set.Log.Error("disk hangs, and is passed over", "dir", v.Dir, "hangs_on", what, "timeout", v.set.Rules.Timeout)
			return
		}
		v.set.Log.Info("disk answers again", "dir", v.Dir, "hung_on", what)
		v.returned.Store(true)
	}
}
