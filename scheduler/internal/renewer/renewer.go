// Package renewer keeps the HDFS tokens of applications alive, and cancels them after the end.
package renewer

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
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
	wake   chan struct{}
	// due says when to renew each credentials file, by its digest. A zero time means never again. It
	// changes only between rounds.
	due map[string]time.Time
}

// New returns a Renewer that has yet to Run.
func New(hdfs HDFS, linger time.Duration, log *slog.Logger) *Renewer {
	return &Renewer{hdfs: hdfs, linger: linger, log: log, wake: make(chan struct{}, 1), due: map[string]time.Time{}}
}

// Wake says that there are new tokens.
func (r *Renewer) Wake() { background.Wake(r.wake) }

// Run returns when ctx ends. It may then be called again.
func (r *Renewer) Run(ctx context.Context, apps Apps) {
	clear(r.due)
	for {
		r.round(ctx, apps)
		sleep := min(sweep, max(r.linger, time.Second))
		for _, due := range r.due {
			if !due.IsZero() {
				sleep = min(sleep, time.Until(due))
			}
		}
		if background.WaitUpTo(ctx, r.wake, max(sleep, shortest)) != nil {
			return
		}
	}
}

// credentials is a file of tokens, which the jobs of one workflow may all have.
type credentials struct {
	tokens []byte
	apps   []api.AppID
	// live is set while one of them has not ended, and for Renewer.linger after lastEnd.
	live         bool
	lastEnd, due time.Time
}

func (r *Renewer) round(ctx context.Context, apps Apps) {
	files := map[string]*credentials{}
	for id, c := range apps.Credentials() {
		digest := nodeapi.Digest(string(c.Tokens))
		if files[digest] == nil {
			files[digest] = &credentials{tokens: c.Tokens}
		}
		file := files[digest]
		file.apps = append(file.apps, id)
		file.live = file.live || c.EndedAt == 0
		if end := time.UnixMilli(c.EndedAt); end.After(file.lastEnd) {
			file.lastEnd = end
		}
	}
	// A token may be in several files, as when a job adds a secret to its own and submits another.
	var inUse [][]byte
	for _, file := range files {
		file.live = file.live || time.Since(file.lastEnd) < r.linger
		if file.live {
			inUse = append(inUse, file.tokens)
		}
	}
	digests := slices.Collect(maps.Keys(files))
	_ = background.ForEach(ctx, len(digests), callsAtOnce, func(ctx context.Context, i int) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if file := files[digests[i]]; file.live {
			file.due = r.renew(ctx, digests[i], file)
		} else {
			r.cancel(ctx, apps, file, inUse)
		}
		return nil // each logs its own failure
	})
	clear(r.due)
	for digest, file := range files {
		if file.live {
			r.due[digest] = file.due
		}
	}
}

// renew returns when the file is next due.
func (r *Renewer) renew(ctx context.Context, digest string, file *credentials) (due time.Time) {
	if due, known := r.due[digest]; known && (due.IsZero() || time.Now().Before(due)) {
		return due
	}
	expiry, err := r.hdfs.RenewTokens(ctx, file.tokens)
	if !expiry.IsZero() {
		// Renewing at half of the time that is left, not at YARN's nine tenths, leaves room for an outage.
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
		r.log.Warn("HDFS tokens were not renewed", "apps", file.apps, "error", err, "next_try", due)
	}
	return due
}

func (r *Renewer) cancel(ctx context.Context, apps Apps, file *credentials, inUse [][]byte) {
	if err := r.hdfs.CancelTokens(ctx, file.tokens, inUse); err != nil {
		r.log.Warn("HDFS tokens were not cancelled", "apps", file.apps, "error", err)
		if !refused(err) && time.Since(file.lastEnd) < r.linger+cancelPatience {
			return
		}
	}
	for _, id := range file.apps {
		_ = apps.DropCredentials(id) // refused only while stopping, and then done after the restart
	}
}

// refused means a bad token or login, or a token that names another renewer.
func refused(err error) bool {
	return errors.Is(err, remote.ErrCredentials) || errors.Is(err, fs.ErrPermission)
}
