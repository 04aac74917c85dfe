package hdfs

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/recent"
)

// failover knows in which order to try the NameNodes, or the Routers, of each cluster.
type failover struct {
	answering  sync.Map                       // authority to the address that last answered
	resolved   recent.Table[string, []string] // host to its IP addresses
	lookupHost func(ctx context.Context, host string) ([]string, error)
}

func newFailover() *failover {
	return &failover{resolved: recent.New[string, []string](64, 30*time.Second), lookupHost: net.DefaultResolver.LookupHost}
}

// order starts with the address that last answered.
func (f *failover) order(ctx context.Context, c cluster) []string {
	addresses := slices.Clone(c.nameNodes)
	if c.resolveNeeded {
		addresses = f.resolve(ctx, addresses)
	}
	if c.randomOrder {
		rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	}
	last, _ := f.answering.Load(c.authority)
	first := max(slices.IndexFunc(addresses, func(address string) bool { return address == last }), 0)
	return slices.Concat(addresses[first:], addresses[:first])
}

// resolve makes a NameNode of each address of a name. A name without any stays, so that dialling it gives the cause.
func (f *failover) resolve(ctx context.Context, named []string) (addresses []string) {
	for _, address := range named {
		host, port, _ := net.SplitHostPort(address)
		ips, known := f.resolved.Get(host)
		if !known {
			ips, _ = f.lookupHost(ctx, host)
		}
		if len(ips) == 0 {
			addresses = append(addresses, address)
		} else if !known {
			f.resolved.Put(host, ips)
		}
		for _, ip := range ips {
			addresses = append(addresses, net.JoinHostPort(ip, port))
		}
	}
	return addresses
}

func (f *failover) noteAnswer(c cluster, address string) { f.answering.Store(c.authority, address) }

// hasAnswered reports whether any of the cluster's NameNodes has ever answered this process.
func (f *failover) hasAnswered(c cluster) bool {
	_, known := f.answering.Load(c.authority)
	return known
}
