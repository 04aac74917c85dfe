package scheduler

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"

	"github.com/yarnfs/yarnfs/internal/cluster/ha"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

// setup is all that a resource manager takes from its configuration.
type setup struct {
	services *services
	rules    rules
	peers    groupSettings
}

// readSetup is the one place that refuses a configuration, for the daemon, `simulate` and `doctor` alike.
// It connects to nothing. The caller closes the storage.
func readSetup(opts Options) (s setup, err error) {
	var rulesErr, peersErr error
	s.services, err = newServices(opts.Conf, opts.Version, opts.Log)
	s.rules, rulesErr = readRules(opts.Conf, manager.Hosts{})
	if !opts.Alone {
		s.peers, peersErr = readGroup(opts.Conf)
	}
	all := errors.Join(err, rulesErr, peersErr)
	if all != nil && err == nil {
		s.services.storage.close()
	}
	return s, all
}

// CheckConfig reports what Run would refuse in the keys, and in the files of queues, hosts and racks. What Run
// would warn of goes to the receiver of conf's warnings.
func CheckConfig(conf *hadoopconf.Config) error {
	_, err := dryRun(conf, conf)
	return err
}

// dryRun gives the rules that Run would go by, or why it would stop if it had no flags. It opens the secrets
// that are named in readable, which is conf or has fewer of them.
func dryRun(conf, readable *hadoopconf.Config) (rules, error) {
	warnOfUnenforced(conf)
	s, err := readSetup(Options{Conf: readable, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return s.rules, err
	}
	s.services.storage.close()
	for _, text := range s.rules.config.Core.Queues.Warnings {
		conf.Tell(text)
	}
	addresses, err := s.peers.listenAddresses(conf)
	if err := cmp.Or(err, httpd.CheckTLS(readable)); err != nil {
		return s.rules, err
	}
	for _, address := range addresses {
		err := httpd.CheckAddress(address, conf.Get(httpd.SigningKeyKey) != "")
		if _, unknown := errors.AsType[*net.DNSError](err); unknown {
			conf.Tell("without " + httpd.SigningKeyKey + " the resource manager starts only if " + address + " is a loopback address, which cannot be told here")
		} else if err != nil {
			return s.rules, err
		}
	}
	return s.rules, nil
}

// listenAddresses gives those of the resource manager that conf is for, or of all if it does not say which.
func (g groupSettings) listenAddresses(conf *hadoopconf.Config) (addresses []string, err error) {
	managers := g.managers
	if len(managers) == 0 {
		return []string{bound(conf, configuredAddress(conf))}, nil
	}
	if conf.Get(ha.IDKey) != "" {
		self, err := ha.Self(conf, managers, "")
		if err != nil {
			return nil, err
		}
		managers = []ha.Manager{self}
	}
	for _, m := range managers {
		addresses = append(addresses, bound(conf, m.Address), bound(conf, m.RaftAddress))
	}
	return addresses, nil
}

// withoutClosedSecrets leaves out the keys and certificates that this user, or this machine, cannot read.
func withoutClosedSecrets(conf *hadoopconf.Config) *hadoopconf.Config {
	isClosed := func(key string) bool {
		if conf.Get(key) == "" {
			return false
		}
		file, err := os.Open(conf.Get(key))
		if err != nil {
			conf.Warn(key, "it is not checked, and the resource manager starts only if it can read it: %v", err)
			return true
		}
		_ = file.Close()
		return false
	}
	for _, together := range httpd.CredentialKeys() {
		if slices.ContainsFunc(together, isClosed) {
			for _, key := range together {
				conf = conf.Set(key, "")
			}
		}
	}
	return conf
}
