package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/cluster/ha"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	rmUsage = "the resource manager's `URL`, or several as A,B,C (default $" + api.RMEnv + ", or the configuration's)"
	// clientPatience is how long a call is retried. It is short, since a wrong --rm should not look like a hang.
	clientPatience = time.Second
)

// cluster is a resource manager, and the configuration that led to it.
type cluster struct {
	*api.Client
	conf *hadoopconf.Config
}

// onCluster adds --rm to cmd, and makes run its action.
func onCluster(g *globals, cmd *cobra.Command, run func(ctx context.Context, c cluster, args []string) error) *cobra.Command {
	address := cmd.Flags().String("rm", "", rmUsage)
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		conf, err := g.config()
		if err != nil {
			return err
		}
		c, err := dialCluster(conf, *address)
		if err != nil {
			return err
		}
		if err = run(ctx, c, args); errors.Is(err, api.ErrUnreachable) && !errors.As(err, new(*exitError)) {
			return withDaemonHint(err)
		}
		return err
	})
	return cmd
}

func withDaemonHint(err error) error {
	return fmt.Errorf("%w; check that the resource manager runs, and that --rm or the configuration has its address", err)
}

// dialCluster takes the value of --rm, which may be empty.
func dialCluster(conf *hadoopconf.Config, address string) (cluster, error) {
	url, err := rmAddress(conf, address)
	if err != nil {
		return cluster{}, err
	}
	client, err := httpd.Dial(url, conf)
	if err != nil {
		return cluster{}, err
	}
	self, err := account.NameOf(uint32(os.Geteuid()))
	if err != nil {
		return cluster{}, err
	}
	client.User, client.Patience = cmp.Or(os.Getenv(hadoopUserEnv), self), clientPatience
	return cluster{client, conf}, nil
}

// rmAddress gives the resource managers that --rm, the environment or the configuration names.
func rmAddress(conf *hadoopconf.Config, flag string) (string, error) {
	address := cmp.Or(flag, api.EnvAddress())
	if address == "" {
		managers, err := ha.Managers(conf)
		if err != nil {
			return "", err
		}
		if len(managers) > 0 {
			address = ha.URLs(managers, httpd.ClientScheme(conf))
		} else if single, found := ha.Single(conf); found {
			address = single.URL("http")
		}
	}
	if address == "" {
		return "", usagef("give --rm URL, or set $%s or %s; `yarnfs dev` starts a cluster on this machine", api.RMEnv, ha.AddressKey)
	}
	if _, err := api.NewClient(address, ""); err != nil {
		return "", usageError{err}
	}
	return address, nil
}

func appID(text string) (api.AppID, error) {
	id, err := api.ParseAppID(text)
	if err != nil {
		return "", usageError{err}
	}
	return id, nil
}

func sizeOf(s api.Size) string { return size(s.MemoryMB<<20) + ", " + count(int(s.VCores), "vcore") }

// untilHangup is for a command that has to clean up. A closed terminal ends the context, and a closed
// pipe becomes an error of the write; either would otherwise end the process.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) { // as under nohup
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}
