package hadooptest

import (
	"context"
	"errors"
	"net"
	"strconv"

	"github.com/yarnfs/yarnfs/internal/testing/faultproxy"
)

const (
	daemonHost = "127.0.0.1"
	// A DataNode advertises its own port but any host name, so its proxy takes another address.
	proxyHost = "127.0.0.2"

	// Ranges of ports lie below those that the kernel hands out.
	firstPort, lastPort, portsPerCluster    = 21000, 32000, 100
	firstPrivilegedPort, lastPrivilegedPort = 700, 1000
	// These offsets into a range are those of tests/hadoop/cluster.
	dataNodePorts, dataNodeIPCPorts          = 30, 40
	kdcPort                                  = 88
	kmsPort                                  = 20
	resourceManagerWebPort                   = 14
	nodeManagerWebPorts, portsPerNodeManager = 49, 3
)

// DataNodeProxy is the proxy before datanode1, datanode2 and so on, with Options.Proxied:
//
//	cluster.DataNodeProxy(1).CutAfter(100_000)
//	defer cluster.DataNodeProxy(1).Heal()
func (c *Cluster) DataNodeProxy(n int) *faultproxy.Proxy { return c.proxies[c.port+dataNodePorts+n] }

// NameNodeProxy is the proxy before the first NameNode or the Router, with Options.Proxied. Only clients that
// use "hdfs://" + proxy.Addr() in place of URL pass through it.
func (c *Cluster) NameNodeProxy() *faultproxy.Proxy { return c.proxies[c.port] }

func (c *Cluster) startProxies() error {
	ports := []int{c.port}
	for n := 1; n <= c.opts.DataNodes && !c.opts.Router; n++ {
		ports = append(ports, c.port+dataNodePorts+n, c.port+dataNodeIPCPorts+n)
	}
	c.proxies = map[int]*faultproxy.Proxy{}
	for _, port := range ports {
		proxy, err := faultproxy.Start(address(proxyHost, port), address(daemonHost, port))
		if err != nil {
			return err
		}
		c.proxies[port] = proxy
	}
	return nil
}

// reservePorts claims a range against other test processes by listening on its last port.
func (c *Cluster) reservePorts() error {
	first, last := firstPort, lastPort
	if c.opts.PrivilegedPorts {
		first, last = firstPrivilegedPort, lastPrivilegedPort
	}
	for port := first; port < last; port += portsPerCluster {
		lock, err := listen(port + portsPerCluster - 1)
		if err != nil {
			continue
		}
		if allFree(port, port+portsPerCluster-1) {
			c.port, c.portLock = port, lock
			return nil
		}
		_ = lock.Close()
	}
	return errors.New("no free range of ports")
}

func allFree(from, to int) bool {
	for port := from; port < to; port++ {
		listener, err := listen(port)
		if err != nil {
			return false
		}
		_ = listener.Close()
	}
	return true
}

func listen(port int) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", address(daemonHost, port))
}

func address(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
