package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"
)

// This file has what every Backend needs, so that all of them fail alike.

// Errors about the kind of a path.
var (
	ErrIsDirectory  = fmt.Errorf("reading a directory as a file is %w", ErrUnsupported)
	ErrNotDirectory = fmt.Errorf("%w: not a directory", fs.ErrInvalid)
	ErrNotAbsolute  = fmt.Errorf("%w: the path is not absolute", fs.ErrInvalid)
)

// OpError names the operation and the URL in err, unless that is nil.
func OpError(op, url string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", op, url, err)
}

// GoneIfMissing makes the error of a missing file match ErrChanged too, since the version that was asked for is gone.
func GoneIfMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: it was deleted or replaced (%w)", ErrChanged, fs.ErrNotExist)
	}
	return err
}

// SameContent gives ErrChanged if the file's id, size or modification time differs. It ignores the change time.
func SameContent(was, now Info) error {
	switch {
	case now.FileID != was.FileID:
		return fmt.Errorf("%w: another file has taken its place", ErrChanged)
	case now.Size != was.Size:
		return fmt.Errorf("%w: its size went from %d to %d bytes", ErrChanged, was.Size, now.Size)
	case !now.ModTime.Equal(was.ModTime):
		return fmt.Errorf("%w: its modification time went from %s to %s",
			ErrChanged, was.ModTime.Format(time.RFC3339Nano), now.ModTime.Format(time.RFC3339Nano))
	}
	return nil
}

// CheckRange refuses a range that is not within the file.
func CheckRange(file Info, offset, length int64) error {
	if offset < 0 || length < 0 || length > file.Size-offset {
		return fmt.Errorf("%w: %d bytes from offset %d lie outside its %d bytes", fs.ErrInvalid, length, offset, file.Size)
	}
	return nil
}

// Detach runs work that cannot be interrupted, and stops waiting for it when ctx ends.
// A result that comes too late goes to discard, if that is not nil.
func Detach[T any](ctx context.Context, work func() (T, error), discard func(T)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var none T
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	results := make(chan result)
	go func() {
		value, err := work()
		select {
		case results <- result{value, err}:
		case <-ctx.Done():
			if err == nil && discard != nil {
				discard(value)
			}
		}
	}()
	select {
	case r := <-results:
		return r.value, r.err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
