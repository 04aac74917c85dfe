// Package scheduler is the resource manager: the daemon that takes applications, and shares the
// nodes among them.
package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/boltfile"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

const (
	addressKey  = "yarn.resourcemanager.webapp.address"
	stateDirKey = "yarn.resourcemanager.leveldb-state-store.path"
)

// Options says how to run a resource manager.
type Options struct {
	Conf *hadoopconf.Config
	// Listen and StateDir come from YARN's keys if they are empty.
	Listen, StateDir string
	Version          string
	Log              *slog.Logger
	// Ready, if set, is called once requests are taken. Otherwise systemd is told.
	Ready func(url string)
	// Reload has the scheduler's file and the include and exclude files read again.
	Reload <-chan os.Signal
}

// Run serves until ctx ends, or until the state can no longer be stored. Either way containers run on.
func Run(ctx context.Context, opts Options) (err error) {
	log := cmp.Or(opts.Log, slog.Default())
	s, err := newServer(opts.Conf, opts.Version, log)
	if err != nil {
		return err
	}
	defer s.storage.close()
	config, configErr := manager.Configure(opts.Conf)
	hosts, hostsErr := readHosts(opts.Conf)
	if err := errors.Join(configErr, hostsErr); err != nil {
		return err
	}
	config.LogDir, config.Groups = s.storage.logs.AppDir, s.groupsOf
	s.logQueues(config.Core.Queues)

	address := cmp.Or(opts.Listen, configuredAddress(opts.Conf))
	listener, err := httpd.Listen(address, opts.Conf, s.key != nil, log)
	if err != nil {
		return err
	}
	defer listener.Close()
	// Our own folder, since a stock resource manager may use the one that the key names.
	stateDir := cmp.Or(opts.StateDir, cmp.Or(opts.Conf.Get(stateDirKey), opts.Conf.Get("hadoop.tmp.dir")+"/yarn/system/rmstore")+"/yarnfs")
	state, err := manager.OpenStore(stateDir)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, state.Close()) }()
	if s.rm, err = manager.New(config, hosts, state, log); err != nil {
		return err
	}
	defer s.rm.Close()

	work := background.NewGroup()
	defer work.Stop(nil)
	s.storage.tend(work, s.rm)
	s.watchQueues(work)
	work.Every(time.Second, logStoreChanges(state, log))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return listener.Serve(ctx, s.handler(), log) })
	group.Go(func() error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-state.Failed():
				return state.Failure()
			case <-opts.Reload:
				s.reloadHosts(opts.Conf)
				s.refreshQueues(true)
			}
		}
	})
	url := listener.Scheme + "://" + reachableAt(address, listener.Addr().(*net.TCPAddr))
	log.Info("ready", "url", url, "page", url+"/cluster", "state_dir", stateDir, "authentication", s.key != nil)
	if opts.Ready != nil {
		opts.Ready(url)
	} else {
		_, _ = systemd.SdNotify(false, systemd.SdNotifyReady)
	}
	return group.Wait()
}

// logStoreChanges returns what tells of a disk that has become too full for the store, and of its return.
func logStoreChanges(state *boltfile.Store, log *slog.Logger) func() {
	failing := false
	return func() {
		err := state.Failure()
		if err != nil && !failing {
			log.Error("the store cannot be written; until it can, new applications are refused, and other changes wait in memory", "error", err)
		} else if err == nil && failing {
			log.Info("the store can be written again")
		}
		failing = err != nil
	}
}

func configuredAddress(conf *hadoopconf.Config) string {
	return cmp.Or(conf.Get(addressKey), net.JoinHostPort(cmp.Or(conf.Get("yarn.resourcemanager.hostname"), "127.0.0.1"), "8088"))
}

// reachableAt keeps the host's name as it was given, since a certificate is for a name.
func reachableAt(address string, bound *net.TCPAddr) string {
	host, _, _ := net.SplitHostPort(address) // it has been listened on
	if name, err := os.Hostname(); err == nil && bound.IP.IsUnspecified() {
		host = name
	}
	return net.JoinHostPort(host, strconv.Itoa(bound.Port))
}

func (s *server) reloadHosts(conf *hadoopconf.Config) {
	hosts, err := readHosts(conf)
	if err != nil {
		err = fmt.Errorf("the lists stay as they were: %w", err)
	} else {
		err = s.rm.SetHosts(hosts)
	}
	s.record("", "", "refresh-nodes", "", err)
}
