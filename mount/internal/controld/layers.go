package controld

import (
	"os"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/mount/control"
)

// offerLayers says where the job may write under YARN, and whether it can here.
func (s *Server) offerLayers(req *cacheapi.Request, asked *control.LeaseRequest, c caller) {
	underYARN := cacheapi.WritesPrivate
	if c.runsAsNodeManager(req) {
		underYARN = cacheapi.WritesAll
	}
	if asked.Writable {
		req.Needs = underYARN
	}
	if !callerMounts(asked) {
		req.NoLayers = s.Layers.Problem()
	}
	if req.NoLayers == nil {
		req.Writes = underYARN
	}
	req.Cover = func(job cacheapi.Job, owner cacheapi.Owner, lowers []cacheapi.Lower) ([]string, error) {
		return s.Layers.Cover(layerJob(job, req.ID), owner, lowers, c.PID)
	}
}

// runsAsNodeManager is true for a job of the mount's own user, and for a container that a service user runs as itself.
func (c caller) runsAsNodeManager(req *cacheapi.Request) bool {
	return req.Who.UID == c.UID && c.privileged && (int(c.UID) == os.Geteuid() || req.App != "")
}

func callerMounts(asked *control.LeaseRequest) bool { return asked.MountsLayers && os.Geteuid() != 0 }

// layerJob gives each lease its own layers where the caller mounts them, since two mounts cannot share changes.
func layerJob(job cacheapi.Job, lease string) cacheapi.Job {
	if os.Geteuid() != 0 {
		job.App, job.Lease = "", lease
	}
	return job
}

func (s *Server) layersToMount(id string, asked *control.LeaseRequest) []control.Layer {
	l, found := s.Cache.FindLease(id)
	if !found || !callerMounts(asked) {
		return nil
	}
	return s.Layers.Describe(layerJob(l.Job, id))
}
