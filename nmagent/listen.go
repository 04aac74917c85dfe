package nmagent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/yarnfs/yarnfs/internal/boltfile"
	"github.com/yarnfs/yarnfs/internal/httpd"
)

// nodeBucket has one record in the store: the port that the node had last.
const nodeBucket, portName = "node", "port"

// listen also gives the node's id, which is where it listens. So that the id stays the same through a
// restart, port 0 first tries the last one.
func listen(opts *Options, store *boltfile.Store, authenticated bool) (listener *httpd.Listener, id string, err error) {
	host, port, err := net.SplitHostPort(opts.Listen)
	if err != nil {
		return nil, "", fmt.Errorf("listen on %q: want host:port", opts.Listen)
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
	if at.IP.IsUnspecified() {
		if host = opts.Conf.Get(nodeKey + "hostname"); host == "" || net.ParseIP(host).IsUnspecified() {
			if host, err = os.Hostname(); err != nil {
				return nil, "", errors.Join(err, listener.Close())
			}
		}
	}
	port = strconv.Itoa(at.Port)
	store.Put(nodeBucket, portName, port)
	store.Flush()
	return listener, net.JoinHostPort(host, port), nil
}
