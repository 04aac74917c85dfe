package scheduler

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

const pollKey = "yarnfs.scheduler.fair.reload-interval"

// queueFiles is where the queues' configuration comes from, and how its last reading went.
type queueFiles struct {
	site *hadoopconf.Config
	poll time.Duration
	// refusal is nil unless the last reading was refused.
	refusal atomic.Pointer[string]

	// mu lets one reading run at a time, so that an older one cannot come last.
	mu sync.Mutex
}

func (s *services) logQueues(conf *queues.Config) {
	s.log.Info("queues configured", "scheduler", conf.Kind, "file", conf.File)
	warn := hadoopconf.Logged(s.log)
	for _, warning := range conf.Warnings {
		warn(warning)
	}
}

// reloadQueues changes nothing if it gives an error. news is false for the same refusal as last time.
func (s *server) reloadQueues() (reply api.Reloaded, news bool, err error) {
	f := &s.queueFiles
	f.mu.Lock()
	defer f.mu.Unlock()
	conf, err := s.rereadQueues()
	if api.Refused(err, api.Unavailable) {
		return reply, true, err
	} else if err != nil {
		err = api.Errorf(api.BadRequest, "the queues stay as they were: %v", err)
		text := err.Error()
		last := f.refusal.Swap(&text)
		return reply, last == nil || *last != text, err
	}
	f.refusal.Store(nil)
	s.groups.Purge()
	s.logQueues(conf)
	return api.Reloaded{File: conf.File, Warnings: conf.Warnings}, true, nil
}

func (s *server) rereadQueues() (*queues.Config, error) {
	site, err := s.queueFiles.site.Reload()
	if err != nil {
		return nil, err
	}
	conf, err := core.Configure(site)
	if err != nil {
		return nil, err
	}
	if err := conf.Queues.CanReplace(s.rm.QueueConfig()); err != nil {
		return nil, err
	}
	return conf.Queues, s.rm.Reconfigure(conf)
}

func (s *server) postReload(r *http.Request) (reply api.Reloaded, err error) {
	defer s.audit(r, "refresh-queues", "", &err)
	if err := s.needAdmin(r, "reload the queues"); err != nil {
		return reply, err
	}
	reply, _, err = s.reloadQueues()
	s.metrics.countReload(err)
	return reply, err
}

// refreshQueues reloads after SIGHUP, which sets asked, or after a change of the file. Unless it is asked
// for, it does not log the same refusal twice.
func (s *server) refreshQueues(asked bool) {
	if _, news, err := s.reloadQueues(); asked || news {
		s.metrics.countReload(err)
		s.record("", "", "refresh-queues", "", err)
	}
}

// watchQueues reloads Fair's file when it changes. As in YARN, Capacity's waits to be asked for.
func (s *server) watchQueues(work *background.Group) {
	if s.rm.QueueConfig().Kind != queues.Fair || s.queueFiles.poll <= 0 {
		return
	}
	work.Every(s.queueFiles.poll, func() {
		// A refused file is tried again even if it is unchanged: the applications that stood in its way may have ended.
		if s.rm.QueueConfig().Changed() || s.reloadError() != "" {
			s.refreshQueues(false)
		}
	})
}

func (s *server) reloadError() string {
	if refusal := s.queueFiles.refusal.Load(); refusal != nil {
		return *refusal
	}
	return ""
}
