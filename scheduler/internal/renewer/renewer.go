// Package renewer keeps the HDFS tokens of applications alive, and cancels them after the end.
package renewer

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

const (
	// sweep is the longest sleep, and the pause after a failure.
	sweep = 30 * time.Second
	// refusedPause follows a refusal, which may be of our own login, and so be mended.
	refusedPause = 10 * time.Minute
	shortest     = 100 * time.Millisecond
	callTimeout  = time.Minute
	callsAtOnce  = 16
	// cancelPatience is how long a cancellation is tried. By then the token has expired.
	cancelPatience = 24 * time.Hour
)

// HDFS is what hdfs.Backend does.
type HDFS interface {
	RenewTokens(ctx context.Context, tokens []byte) (time.Time, error)
	CancelTokens(ctx context.Context, tokens []byte, inUse [][]byte) error
}

// Apps is what manager.Manager does.
type Apps interface {
	Credentials() map[api.AppID]manager.Credentials
	DropCredentials(api.AppID) error
}

// Renewer stores nothing: after a restart it renews every token at once.
type Renewer struct {
	hdfs HDFS
	// linger is how long tokens outlive their application, for its logs to be aggregated.
	linger time.Duration
	log    *slog.Logger
	poked  chan struct{}

	mu sync.Mutex
	// due is by the digest of a credentials file. A zero time means never again.
	due map[string]time.Time
}

// New returns a Renewer that has yet to Run.
func New(hdfs HDFS, linger time.Duration, log *slog.Logger) *Renewer {
	return &Renewer{hdfs: hdfs, linger: linger, log: log, poked: make(chan struct{}, 1), due: map[string]time.Time{}}
}

// Poke says that there are new tokens.
func (r *Renewer) Poke() {
	select {
	case r.poked <- struct{}{}:
	default:
	}
}

// Run returns when ctx ends.
func (r *Renewer) Run(ctx context.Context, apps Apps) {
	for {
		r.round(ctx, apps)
		sleep := min(sweep, max(r.linger, time.Second))
		for _, due := range r.due {
			if !due.IsZero() {
				sleep = min(sleep, time.Until(due))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-r.poked:
		case <-time.After(max(sleep, shortest)):
		}
	}
}

// shared is a credentials file, which the jobs of one workflow may all have.
type shared struct {
	tokens  []byte
	holders []api.AppID
	live    bool
	lastEnd time.Time
}

func (r *Renewer) round(ctx context.Context, apps Apps) {
	held := map[string]*shared{}
	for id, c := range apps.Credentials() {
		digest := nodeapi.Digest(string(c.Tokens))
		if held[digest] == nil {
			held[digest] = &shared{tokens: c.Tokens}
		}
		s := held[digest]
		s.holders, s.live = append(s.holders, id), s.live || c.EndedAt == 0
		if end := time.UnixMilli(c.EndedAt); end.After(s.lastEnd) {
			s.lastEnd = end
		}
	}
	// A token may be in several files, as when a job adds a secret to its own and submits another.
	var inUse [][]byte
	for _, s := range held {
		if s.live = s.live || time.Since(s.lastEnd) < r.linger; s.live {
			inUse = append(inUse, s.tokens)
		}
	}
	var calls errgroup.Group
	calls.SetLimit(callsAtOnce)
	for digest, s := range held {
		calls.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			if s.live {
				r.renew(ctx, digest, s)
			} else {
				r.cancel(ctx, apps, digest, s, inUse)
			}
			return nil
		})
	}
	_ = calls.Wait() // each logs its own failure
}

func (r *Renewer) renew(ctx context.Context, digest string, s *shared) {
	r.mu.Lock()
	due, known := r.due[digest]
	r.mu.Unlock()
	if known && (due.IsZero() || time.Now().Before(due)) {
		return
	}
	expiry, err := r.hdfs.RenewTokens(ctx, s.tokens)
	if due = expiry; !expiry.IsZero() {
		// Half, not YARN's nine tenths, leaves time for an outage. On a token's last day this closes in on its end.
		due = time.Now().Add(max(time.Until(expiry)/2, time.Second))
	}
	if err != nil { // the file's other tokens may have been renewed
		retry := time.Now().Add(sweep)
		if refused(err) {
			retry = time.Now().Add(refusedPause)
		}
		if due.IsZero() || retry.Before(due) {
			due = retry
		}
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		r.log.Warn("HDFS tokens were not renewed", "apps", s.holders, "error", err, "next_try", due)
	}
	r.mu.Lock()
	r.due[digest] = due
	r.mu.Unlock()
}

func (r *Renewer) cancel(ctx context.Context, apps Apps, digest string, s *shared, inUse [][]byte) {
	r.mu.Lock()
	delete(r.due, digest)
	r.mu.Unlock()
	if err := r.hdfs.CancelTokens(ctx, s.tokens, inUse); err != nil {
		r.log.Warn("HDFS tokens were not cancelled", "apps", s.holders, "error", err)
		if !refused(err) && time.Since(s.lastEnd) < r.linger+cancelPatience {
			return
		}
	}
	for _, id := range s.holders {
		_ = apps.DropCredentials(id) // refused only while stopping, and then done after the restart
	}
}

// refused means a bad token or login, or a token that names another renewer.
func refused(err error) bool {
	return errors.Is(err, remote.ErrCredentials) || errors.Is(err, fs.ErrPermission)
}
