// Package ha reads from the configuration which resource managers there are, and where.
package ha

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// The keys. With several resource managers, an address's key ends in a dot and the id.
const (
	EnabledKey     = "yarn.resourcemanager.ha.enabled"
	IDsKey         = "yarn.resourcemanager.ha.rm-ids"
	IDKey          = "yarn.resourcemanager.ha.id"
	AddressKey     = "yarn.resourcemanager.webapp.address"
	HostKey        = "yarn.resourcemanager.hostname"
	RaftAddressKey = "yarnfs.raft.address"

	// WebPort is YARN's. raftPort follows its 8030 to 8033.
	WebPort  = "8088"
	raftPort = "8034"
)

// Manager is a resource manager. Its addresses are host:port. Only a member of a group has an ID and a RaftAddress.
type Manager struct {
	ID, Address, RaftAddress string
	// https means that its address was given as such a URL.
	https bool
}

// Managers lists them in the order of IDsKey. It gives none unless EnabledKey is true.
func Managers(conf *hadoopconf.Config) ([]Manager, error) {
	r := conf.Reader()
	if !r.Bool(EnabledKey, false) {
		return nil, r.Err()
	}
	var managers []Manager
	var errs []error
	for _, id := range conf.Strings(IDsKey) {
		if !slices.ContainsFunc(managers, func(m Manager) bool { return m.ID == id }) {
			manager, err := readManager(conf, id)
			managers = append(managers, manager)
			errs = append(errs, err)
		}
	}
	if len(managers) == 0 {
		return nil, fmt.Errorf("%s is true, but %s lists no resource managers", EnabledKey, IDsKey)
	}
	return managers, errors.Join(errs...)
}

func readManager(conf *hadoopconf.Config, id string) (Manager, error) {
	m, found := locate(conf, "."+id)
	m.ID = id
	if !found {
		return m, fmt.Errorf("%s lists %s, so %s.%[2]s or %[4]s.%[2]s must be set", IDsKey, id, AddressKey, HostKey)
	}
	host, _, _ := net.SplitHostPort(m.Address) // withPort has made it so
	m.RaftAddress = withPort(cmp.Or(conf.Get(RaftAddressKey+"."+id), host), raftPort)
	return m, nil
}

// Single gives the resource manager that is in no group, if a key names it.
func Single(conf *hadoopconf.Config) (m Manager, found bool) { return locate(conf, "") }

// locate reads the address from the keys that end in suffix.
func locate(conf *hadoopconf.Config, suffix string) (m Manager, found bool) {
	given := cmp.Or(conf.Get(AddressKey+suffix), conf.Get(HostKey+suffix))
	if given == "" {
		return m, false
	}
	return Manager{Address: withPort(given, WebPort), https: strings.HasPrefix(strings.ToLower(given), "https://")}, true
}

// withPort completes an address as Hadoop does, which also passes over a scheme.
func withPort(address, port string) string {
	if _, rest, found := strings.Cut(address, "://"); found {
		address = strings.TrimSuffix(rest, "/")
	}
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), port)
}

// URL has the given scheme, unless the configuration spells the address with https.
func (m Manager) URL(scheme string) string {
	if m.https {
		scheme = "https"
	}
	return scheme + "://" + m.Address
}

// URLs gives the managers' URLs, with commas between them.
func URLs(managers []Manager, scheme string) string {
	urls := make([]string, len(managers))
	for i, m := range managers {
		urls[i] = m.URL(scheme)
	}
	return strings.Join(urls, ",")
}

// Self finds this machine's resource manager: by IDKey, or else as YARN does, by the one address that is local.
// listen, if not empty, is the address that it was told to listen at.
func Self(conf *hadoopconf.Config, managers []Manager, listen string) (Manager, error) {
	if id := conf.Get(IDKey); id != "" {
		if i := slices.IndexFunc(managers, func(m Manager) bool { return m.ID == id }); i >= 0 {
			return managers[i], nil
		}
		return Manager{}, conf.Invalid(IDKey, "one of "+IDsKey+", which are "+conf.Get(IDsKey))
	}
	if i := slices.IndexFunc(managers, func(m Manager) bool { return m.Address == listen }); i >= 0 {
		return managers[i], nil
	}
	local := slices.DeleteFunc(slices.Clone(managers), func(m Manager) bool { return !isLocal(m.Address) })
	if len(local) != 1 {
		return Manager{}, fmt.Errorf("%d of the resource managers in %s have an address of this machine; set %s to say which one this is",
			len(local), IDsKey, IDKey)
	}
	return local[0], nil
}

// isLocal asks the kernel, which binds a socket only to an address of its own.
func isLocal(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	socket, err := net.ListenPacket("udp", net.JoinHostPort(host, "0"))
	return err == nil && socket.Close() == nil
}
