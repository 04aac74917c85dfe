package scheduler

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/applog"
	"github.com/yarnfs/yarnfs/internal/cluster/staging"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
	"github.com/yarnfs/yarnfs/scheduler/internal/renewer"
)

// storage is what the resource manager does in HDFS. Scheduling never waits for it.
type storage struct {
	client    *backends.Set
	fs        remote.Files
	log       *slog.Logger
	logs      applog.Config
	logTables *semaphore.Weighted
	staging   *staging.Service
	renewer   *renewer.Renewer
}

func openStorage(conf *hadoopconf.Config, log *slog.Logger) (*storage, error) {
	client, self, err := backends.NewWithSelf(conf, log)
	if err != nil {
		return nil, err
	}
	s := &storage{client: client, fs: client.As(self), log: log}
	s.logTables = semaphore.NewWeighted(parallelLogTables)
	var logsErr, stagingErr error
	s.logs, logsErr = applog.ReadConfig(conf)
	s.staging, stagingErr = staging.NewService(conf, s.fs, log)
	r := conf.Reader()
	s.renewer = renewer.New(client.HDFS, r.Duration("yarnfs.resourcemanager.token-linger", 10*time.Minute, time.Millisecond), log)
	if err := errors.Join(logsErr, stagingErr, r.Err()); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *storage) close() { s.client.Close() }

// tend renews tokens, and cleans out old logs and staged files, until work stops.
func (s *storage) tend(work *background.Group, rm *manager.Manager) {
	work.Go(func() { s.renewer.Run(work.Context(), rm) })
	work.Go(func() { s.logs.Retain(work.Context(), s.fs, rm.Live, s.log) })
	work.Go(func() { s.staging.Run(work.Context(), rm.Live) })
}

func (s *storage) describe(ctx context.Context, c *api.Cluster) {
	if c.User != "" {
		c.StagingDir, c.SharedCacheDir = s.staging.Dirs(ctx, c.User)
	}
	var err error
	if c.TokenRenewer, err = s.client.HDFS.Renewer(context.WithoutCancel(ctx)); err != nil {
		s.log.Warn("applications' HDFS tokens cannot be renewed", "error", err)
	}
}
