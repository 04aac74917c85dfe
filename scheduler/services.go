package scheduler

import (
	"crypto/ed25519"
	"errors"
	"log/slog"
	"time"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/internal/recent"
	"github.com/yarnfs/yarnfs/scheduler/internal/hostfiles"
	"github.com/yarnfs/yarnfs/scheduler/internal/webui"
)

const (
	groupsKey = "hadoop.security.groups.cache.secs"
	// maxRemembered bounds the users whose groups, and the nodes whose tokens, are remembered.
	maxRemembered = 100_000
)

// services is what a resource manager keeps for as long as it runs, be it active or a standby.
type services struct {
	version   string
	defaultFS string
	started   time.Time
	log       *slog.Logger
	// The keys are nil without authentication.
	key        ed25519.PublicKey
	signingKey ed25519.PrivateKey

	admins  string
	agents  *webui.Nodes
	racks   *hostfiles.Topology
	storage *storage
	metrics *metrics
	// nodeTokens has the host of each node's token that was checked lately. Checking a signature at each
	// heartbeat would take a whole core in a cluster of 10,000 nodes.
	nodeTokens recent.Table[string, string]
	groups     recent.Table[string, []string] // by user

	queueFiles queueFiles
}

func newServices(conf *hadoopconf.Config, version string, log *slog.Logger) (*services, error) {
	s := &services{
		version: version, defaultFS: conf.Get("fs.defaultFS"), started: time.Now(), log: log,
		nodeTokens: recent.New[string, string](maxRemembered, time.Minute),
	}
	key, keyErr := httpd.SigningKey(conf)
	if key != nil {
		s.key, s.signingKey = key.Public().(ed25519.PublicKey), key
	}
	self, selfErr := account.Self()
	// As in YARN, the daemon's own user is an administrator. Unlike there, by default nobody else is.
	s.admins = self.Name + "," + conf.ACL("yarn.admin.acl")
	r := conf.Reader()
	s.groups = recent.New[string, []string](maxRemembered, r.ClampedDuration(groupsKey, 5*time.Minute, time.Second))
	s.queueFiles.site, s.queueFiles.poll = conf, r.Duration(pollKey, 10*time.Second, time.Millisecond)
	s.racks = hostfiles.ReadTopology(conf)
	var err, agentsErr error
	s.agents, agentsErr = webui.NewNodes(httpd.CAFile(conf))
	if err := errors.Join(keyErr, selfErr, agentsErr, r.Err()); err != nil {
		return nil, err
	}
	s.metrics = newMetrics(s)
	s.storage, err = openStorage(conf, log)
	return s, err
}
