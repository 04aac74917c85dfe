package rig

import (
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
)

// Stock is stock HDFS and YARN with the plug-in, and a mount for each NodeManager.
type Stock struct {
	*hadooptest.Cluster
	// Mounts[0] serves nodemanager1.
	Mounts []*Mount
}

// Stock starts them all until the test ends. define holds key=value pairs for the mounts.
func (r *Rig) Stock(opts hadooptest.Options, define ...string) *Stock {
	r.tb.Helper()
	const loadedMachine = 20 * time.Minute
	r.Extend(loadedMachine)
	opts.Plugin = true
	s := &Stock{Cluster: hadooptest.New(r.tb, opts)}
	define = append([]string{"yarnfs.service-users=" + opts.NodeManagerUser}, define...)
	for n := 1; n <= opts.NodeManagers; n++ {
		s.Mounts = append(s.Mounts, r.Mount(MountOptions{SocketPath: s.Socket(n), Conf: s.ConfDir, Define: define}))
	}
	return s
}
