// Package job is a command-line user's side of a mount: it takes leases, and runs commands under them.
package job

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/mount/launch"
)

const (
	renewInterval = 5 * time.Second
	// closeTimeout bounds the steps after a job, so that a hung mount does not hold back its status.
	closeTimeout = time.Minute
)

// Target says which mount to use: the one at Socket, or else a private one over LocalDirs.
type Target struct {
	Socket    string
	LocalDirs []string
	// step is set if the local dir is that of a step of Slurm's.
	step *stepFolder
	// MountCommand gives the arguments that start a private mount.
	MountCommand func(mountPoint, socket string) []string
}

// IsNew reports whether connecting would make a private mount's cache.
func (t Target) IsNew() bool {
	if t.Socket != "" {
		return false
	}
	_, err := os.Stat(cacheapi.DiskRoot(t.LocalDirs[0]))
	return errors.Is(err, fs.ErrNotExist)
}

// Session is a connection to a mount.
type Session struct {
	*control.Client
	private *launch.Private
	step    *stepFolder
	socket  string
	leaseID string // of the one lease that it may hold
}

// Connect reaches the target, starting it if it is private.
func Connect(ctx context.Context, t Target) (_ *Session, err error) {
	s := &Session{step: t.step, leaseID: "run-" + strings.ToLower(rand.Text())}
	if t.Socket == "" {
		if s.private, err = launch.JoinPrivate(ctx, t.LocalDirs, t.MountCommand); err != nil {
			return nil, err
		}
		t.Socket = s.private.Socket()
	}
	s.Client, s.socket = control.NewClient(t.Socket), t.Socket
	return s, nil
}

// Close ends a private mount that nobody else uses.
func (s *Session) Close() error {
	s.Client.Close()
	if s.private == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := s.private.Leave(ctx)
	if s.step != nil {
		s.step.leave()
	}
	return err
}

// TokensFor returns the user's token file, or else tokens that are made from a Kerberos login and
// last until end is called.
func TokensFor(ctx context.Context, conf *hadoopconf.Config, resources []resource.Resource) (tokens []byte, end func() error, err error) {
	if tokens, err = remote.OwnTokens(); err != nil || tokens != nil {
		return tokens, func() error { return nil }, err
	}
	sources, err := backends.New(conf, nil)
	if err != nil {
		return nil, nil, err
	}
	var urls []string
	for _, r := range resources {
		urls = append(urls, r.URL)
	}
	delegation, err := sources.Delegate(ctx, urls)
	if err != nil {
		sources.Close()
		return nil, nil, err
	}
	return delegation.Tokens(), func() error {
		defer sources.Close()
		return delegation.Close()
	}, nil
}

// Held is a lease of this process, which is renewed until it is released.
type Held struct {
	control.Lease
	session   *Session
	renewing  *background.Group
	endTokens func() error
}

// Hold takes a lease that is bound to this process, with the user's tokens or Kerberos login.
func (s *Session) Hold(ctx context.Context, conf *hadoopconf.Config, req control.LeaseRequest) (_ *Held, err error) {
	h := &Held{session: s, renewing: background.NewGroup()}
	if req.Tokens, h.endTokens, err = TokensFor(ctx, conf, req.Resources); err != nil {
		return nil, err
	}
	req.Bound = true
	if h.Lease, err = s.Lease(ctx, s.leaseID, req); err != nil {
		h.ID = s.leaseID
		if ctx.Err() != nil { // it may have been granted just as we gave up
			_, _ = h.Release()
			return nil, err
		}
		return nil, errors.Join(err, h.endTokens())
	}
	req.Resources = nil
	for _, r := range h.Resources {
		req.Renew = append(req.Renew, r.ID)
	}
	h.renewing.Every(renewInterval, func() {
		if tokens, err := remote.OwnTokens(); err == nil && tokens != nil { // someone may have refreshed the file
			req.Tokens = tokens
		}
		ctx, cancel := context.WithTimeout(context.Background(), renewInterval)
		defer cancel()
		_, _ = s.Lease(ctx, h.ID, req) // the next renewal tries again
	})
	return h, nil
}

// Progress says how far the fetching for the session's lease has come.
func (s *Session) Progress(ctx context.Context) (done, total int64, err error) {
	held, err := s.Holding(ctx, s.leaseID)
	if err != nil {
		return 0, 0, err
	}
	all, err := s.Resources(ctx)
	done, total = inventory.Progress(all, held)
	return done, total, err
}

// Release ends the lease, and returns the causes of the reads that failed under it.
func (h *Held) Release() (failures []string, err error) {
	h.renewing.Stop(nil)
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	held, err := h.session.Release(ctx, h.ID)
	return held.Failures, errors.Join(err, h.endTokens())
}
