// Package backends puts the clients of all file systems together. Only a program's top level imports
// it, so the code below knows them through package remote alone.
package backends

import (
	"cmp"
	"log/slog"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs"
	"github.com/yarnfs/yarnfs/internal/remote/local"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
	"github.com/yarnfs/yarnfs/internal/remote/viewfs"
)

// Set has a client for each scheme. It is safe for concurrent use.
type Set struct {
	remote.Client
	HDFS  *hdfs.Backend
	Local *local.Backend
	views *viewfs.Backend
}

// New checks conf, and connects to nothing yet. log may be nil.
func New(conf *hadoopconf.Config, log *slog.Logger) (*Set, error) {
	cluster, err := hdfs.New(conf, cmp.Or(log, slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	s := &Set{HDFS: cluster, Local: new(local.Backend)}
	s.views = viewfs.New(conf, remote.Client{scheme.HDFS: s.HDFS, scheme.File: s.Local})
	s.Client = remote.Client{scheme.HDFS: s.views.ForHDFS(), scheme.ViewFS: s.views, scheme.File: s.Local}
	return s, nil
}

// NewWithSelf is New for a caller that acts as this process. It returns remote.Self too.
func NewWithSelf(conf *hadoopconf.Config, log *slog.Logger) (*Set, remote.Identity, error) {
	self, err := remote.Self()
	if err != nil {
		return nil, remote.Identity{}, err
	}
	s, err := New(conf, log)
	return s, self, err
}

// Close ends the calls in flight, and closes every connection.
func (s *Set) Close() {
	s.HDFS.Close()
	s.Local.Close()
}
