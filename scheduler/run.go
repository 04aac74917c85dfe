package scheduler

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/boltfile"
	"github.com/yarnfs/yarnfs/internal/cluster/ha"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/internal/hostfiles"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

const stateDirKey = "yarn.resourcemanager.leveldb-state-store.path"

// Options says how to run a resource manager.
type Options struct {
	Conf *hadoopconf.Config
	// Listen and StateDir come from YARN's keys if they are empty.
	Listen, StateDir string
	// Alone makes it a single resource manager, even if Conf describes a group.
	Alone   bool
	Version string
	Log     *slog.Logger
	// Ready, if set, is called once requests are taken. Otherwise systemd is told.
	Ready func(url string)
	// Reload has the scheduler's file and the include and exclude files read again.
	Reload <-chan os.Signal
}

func (o Options) withDefaults() Options {
	o.Log = cmp.Or(o.Log, slog.Default())
	// Our own folder, since a stock resource manager may use the one that the key names.
	o.StateDir = cmp.Or(o.StateDir, cmp.Or(o.Conf.Get(stateDirKey), o.Conf.Get("hadoop.tmp.dir")+"/yarn/system/rmstore")+"/yarnfs")
	return o
}

// Run serves until ctx ends, or until the state can no longer be stored. Either way containers run on.
func Run(ctx context.Context, opts Options) error {
	opts = opts.withDefaults()
	warnOfUnenforced(opts.Conf)
	s, err := readSetup(opts)
	if err != nil {
		return err
	}
	defer s.services.storage.close()
	if len(s.peers.managers) > 0 {
		return runMember(ctx, opts, s.services, s.rules, s.peers)
	}
	return runAlone(ctx, opts, s.services, s.rules)
}

func runAlone(ctx context.Context, opts Options, shared *services, rules rules) (err error) {
	address := opts.Listen
	if address == "" {
		address = bound(opts.Conf, configuredAddress(opts.Conf))
	}
	listener, err := httpd.Listen(address, opts.Conf, shared.key != nil, opts.Log)
	if err != nil {
		return err
	}
	defer listener.Close()
	store, err := openOwnStore(opts.StateDir)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, store.Close()) }()
	s, err := shared.newServer(rules, store)
	if err != nil {
		return err
	}
	defer s.rm.Close()

	work := background.NewGroup()
	defer work.Stop(nil)
	work.Every(time.Second, logStoreChanges(store, opts.Log))
	return opts.serve(ctx, listener, address, s.handler(), func(ctx context.Context) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		work.Go(func() {
			_ = background.Wait(ctx, store.Failed())
			stop()
		})
		s.tend(ctx, opts.Reload)
		if background.IsClosed(store.Failed()) {
			return store.Failure()
		}
		return nil
	})
}

// serve answers requests while work runs. Either ends the other.
func (o Options) serve(ctx context.Context, listener *httpd.Listener, address string, routes http.Handler, work func(context.Context) error) error {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return listener.Serve(ctx, routes, o.Log) })
	url := listener.Scheme + "://" + reachableAt(address, listener.Addr().(*net.TCPAddr))
	o.Log.Info("ready", "url", url, "page", url+"/cluster", "state_dir", o.StateDir, "authentication", o.Conf.Get(httpd.SigningKeyKey) != "")
	both.Go(func() error { return work(ctx) })
	if o.Ready != nil {
		o.Ready(url)
	} else {
		_, _ = systemd.SdNotify(false, systemd.SdNotifyReady)
	}
	return both.Wait()
}

// rules is what the configuration and its files say of applications, queues and nodes.
type rules struct {
	config manager.Config
	hosts  manager.Hosts
}

// readRules keeps the hosts from before if one of their files cannot be read.
func readRules(conf *hadoopconf.Config, before manager.Hosts) (rules, error) {
	config, configErr := manager.Configure(conf)
	hosts, hostsErr := hostfiles.ReadLists(conf, before)
	return rules{config, hosts}, errors.Join(configErr, hostsErr)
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
	if m, found := ha.Single(conf); found {
		return m.Address
	}
	return net.JoinHostPort("127.0.0.1", ha.WebPort)
}

// reachableAt keeps the host's name as it was given, since a certificate is for a name.
func reachableAt(address string, bound *net.TCPAddr) string {
	host, _, _ := net.SplitHostPort(address) // it has been listened on
	if name, err := os.Hostname(); err == nil && bound.IP.IsUnspecified() {
		host = name
	}
	return net.JoinHostPort(host, strconv.Itoa(bound.Port))
}
