package hdfs

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

const defaultNameNodePort = "8020"

// cluster is what the authority of an hdfs URL stands for.
type cluster struct {
	authority   string // a nameservice, or host:port
	nameservice bool
	nameNodes   []string // host:port
	// resolveNeeded means that one host name stands for several NameNodes.
	resolveNeeded bool
	// randomOrder spreads the clients over Routers, all of which are active.
	randomOrder bool
}

func resolveCluster(conf *hadoopconf.Config, u *url.URL) (cluster, error) {
	name := u.Hostname()
	if name == "" {
		return cluster{}, fmt.Errorf("%s names no NameNode; write hdfs://host:port/path or set fs.defaultFS", u.Redacted())
	}
	var keys []string
	for _, id := range conf.Strings("dfs.ha.namenodes." + name) {
		keys = append(keys, "dfs.namenode.rpc-address."+name+"."+id)
	}
	// A nameservice without HA may share its name with a host, which a port then shows.
	if len(keys) == 0 && u.Port() == "" && slices.Contains(conf.Strings("dfs.nameservices"), name) {
		keys = []string{"dfs.namenode.rpc-address." + name}
	}
	if len(keys) == 0 {
		address, ok := withPort(u.Host)
		if !ok {
			return cluster{}, fmt.Errorf("%s: %q is not a host and port", u.Redacted(), u.Host)
		}
		return cluster{authority: address, nameNodes: []string{address}}, nil
	}
	const randomOrderKey = "dfs.client.failover.random.order"
	r := conf.Reader()
	c := cluster{
		authority: name, nameservice: true,
		resolveNeeded: r.Bool("dfs.client.failover.resolve-needed."+name, false),
		randomOrder:   r.Bool(randomOrderKey+"."+name, r.Bool(randomOrderKey, true)),
	}
	for _, key := range keys {
		address, ok := withPort(conf.Get(key))
		if !ok {
			return cluster{}, fmt.Errorf("%s: %w", u.Redacted(), conf.Invalid(key, "the host:port of a NameNode of "+name))
		}
		c.nameNodes = append(c.nameNodes, address)
	}
	return c, r.Err()
}

func withPort(address string) (string, bool) {
	u := url.URL{Host: address}
	port := cmp.Or(u.Port(), defaultNameNodePort)
	number, err := strconv.ParseUint(port, 10, 16)
	// A port that is no number stays in the host's name.
	strayColon := strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(address, "[")
	return net.JoinHostPort(u.Hostname(), port), err == nil && number != 0 && u.Hostname() != "" && !strayColon
}

// isConfigured reports whether the configuration names the cluster, and not only a user.
func (c cluster) isConfigured(conf *hadoopconf.Config) bool {
	home, err := url.Parse(conf.Get("fs.defaultFS"))
	if err != nil || c.nameservice {
		return c.nameservice
	}
	address, _ := withPort(home.Host)
	return address == c.authority
}

// tokenService is the name under which a delegation token for the cluster is filed.
func (c cluster) tokenService() string {
	if c.nameservice {
		return "ha-hdfs:" + c.authority
	}
	return c.authority
}
