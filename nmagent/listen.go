package nmagent

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/yarnfs/yarnfs/internal/boltfile"
	"github.com/yarnfs/yarnfs/internal/httpd"
)

const (
	// AddressKey gives the node's address where Options.Listen is empty.
	AddressKey = nodeKey + "webapp.address"
	// DefaultAddress is that key's default.
	DefaultAddress = "127.0.0.1:8042"

	bindHostKey = nodeKey + "bind-host"
	hostnameKey = nodeKey + "hostname"
)

// nodeBucket has one record in the store: the port that the node had last.
const nodeBucket, portName = "node", "port"

// listen also gives the node's id, which is where others reach it. So that the id stays the same through a
// restart, port 0 first tries the last one.
func listen(opts *Options, store *boltfile.Store, authenticated bool) (listener *httpd.Listener, id string, err error) {
	host, port, err := bindAddress(opts, authenticated)
	if err != nil {
		return nil, "", err
	}
	stored := map[string]string{}
	if err := store.Each(nodeBucket, boltfile.Decode(func(name, value string, _ int) { stored[name] = value })); err != nil {
		return nil, "", err
	}
	open := func(port string) (*httpd.Listener, error) {
		return httpd.Listen(net.JoinHostPort(host, port), opts.Conf, authenticated, opts.Log)
	}
	if port == "0" && stored[portName] != "" {
		if listener, err = open(stored[portName]); err != nil {
			opts.Log.Warn("the node takes another port, and so another id", "error", err)
		}
	}
	if listener == nil {
		if listener, err = open(port); err != nil {
			return nil, "", err
		}
	}
	at := listener.Addr().(*net.TCPAddr)
	if !at.IP.IsLoopback() {
		if host, err = publicName(opts, host); err != nil {
			return nil, "", errors.Join(err, listener.Close())
		}
	}
	port = strconv.Itoa(at.Port)
	store.Put(nodeBucket, portName, port)
	store.Flush()
	return listener, net.JoinHostPort(host, port), nil
}

// bindAddress is where the agent listens. As in YARN, bind-host replaces the host of the configured address.
// It does not change a flag.
func bindAddress(opts *Options, authenticated bool) (host, port string, err error) {
	if opts.Listen != "" {
		if host, port, err = net.SplitHostPort(opts.Listen); err != nil {
			return "", "", fmt.Errorf("listen on %q: want host:port", opts.Listen)
		}
		return host, port, nil
	}
	configured := cmp.Or(opts.Conf.Get(AddressKey), DefaultAddress)
	host, port, err = net.SplitHostPort(httpd.BindAddress(opts.Conf, configured, bindHostKey, httpd.TokenFileKey, authenticated))
	if err != nil {
		return "", "", opts.Conf.Invalid(AddressKey, "host:port")
	}
	return host, port, nil
}

// publicName is the host in the id of a node that listens on the network, at bindHost. As in YARN, the node's
// address comes before bind-host.
func publicName(opts *Options, bindHost string) (string, error) {
	addressHost, _, _ := net.SplitHostPort(cmp.Or(opts.Listen, opts.Conf.Get(AddressKey))) // both may be unset
	for _, name := range []string{addressHost, opts.Conf.Get(hostnameKey), bindHost} {
		if name != "" && !net.ParseIP(name).IsUnspecified() {
			return name, nil
		}
	}
	return os.Hostname()
}
