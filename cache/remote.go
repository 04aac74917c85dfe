package cache

import (
	"log/slog"
	"sync/atomic"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	source "github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
)

// Identity says with whose rights a source is read.
type Identity = source.Identity

// Remote is the way to the sources. Commands that need no cache use it alone.
type Remote struct {
	settings
	log         *slog.Logger
	pool        *backends.Set
	link        *link
	sourceBytes atomic.Int64

	wrapFS func(source.ReadWriter, Identity) source.ReadWriter // for tests
}

// NewRemote checks conf, and connects to nothing yet. log may be nil.
func NewRemote(conf *hadoopconf.Config, log *slog.Logger) (*Remote, error) {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	s, err := readSettings(conf)
	if err != nil {
		return nil, err
	}
	pool, err := backends.New(conf, log)
	if err != nil {
		return nil, err
	}
	return &Remote{settings: s, log: log, pool: pool, link: newLink(s.bandwidth)}, nil
}

// Close drops the connections.
func (r *Remote) Close() error { r.pool.Close(); return nil }
