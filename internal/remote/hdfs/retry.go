package hdfs

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// retrier paces the retries of one step, and ends them at its limit. Each step that follows progress gets a new one.
type retrier struct {
	log     *slog.Logger
	url     string
	started time.Time
	limit   time.Duration
	// kmsLimit, if set, is a shorter limit for the KMS.
	kmsLimit time.Duration
	pauses   *backoff.ExponentialBackOff
	logged   bool
}

func newRetrier(log *slog.Logger, url string, limit time.Duration) *retrier {
	return &retrier{log: log, url: url, started: time.Now(), limit: limit, pauses: background.Backoff(10*time.Millisecond, 3*time.Second)}
}

func (r *retrier) left() time.Duration { return r.limit - time.Since(r.started) }

// pause waits before the next try after a transient fault, or says why there will be none.
func (r *retrier) pause(ctx context.Context, fault error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if r.left() <= 0 {
		// The fault is not wrapped, so that errors.Is cannot take it for a permanent error or the caller's deadline.
		return fmt.Errorf("%w: no progress for %v: %s", remote.ErrUnavailable, r.limit, fault.Error())
	}
	if !r.logged && time.Since(r.started) > time.Second {
		r.logged = true
		r.log.Warn("retrying a source", "url", r.url, "cause", fault, "for_up_to", r.limit)
	}
	return background.Sleep(ctx, min(r.pauses.NextBackOff(), r.left()))
}
