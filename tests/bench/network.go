package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
)

// The slow link is a second HDFS behind proxies. Hadoop grants its rate half a second at a time, so a read of
// under 50 MB feels only the delay.
const (
	slowBytesPerSecond = 100_000_000
	slowDelay          = time.Millisecond
)

// network is an HDFS and the way to it.
type network struct {
	*hadooptest.Cluster
	slow    bool
	hasYARN bool
}

// network starts each of the two when it is first asked for.
func (h *harness) network(slow bool) (*network, error) {
	if n := h.networks[slow]; n != nil {
		return n, nil
	}
	log.Print("starting HDFS")
	site := map[string]string{}
	if slow {
		site["dfs.datanode.data.read.bandwidthPerSec"] = fmt.Sprint(slowBytesPerSecond)
	}
	n, err := h.startNetwork(hadooptest.Options{Proxied: slow, Site: site})
	if err != nil {
		return nil, err
	}
	if slow {
		n.NameNodeProxy().Delay(slowDelay)
		n.DataNodeProxy(1).Delay(slowDelay)
	}
	h.networks[slow] = n
	return n, nil
}

func (h *harness) startNetwork(opts hadooptest.Options) (*network, error) {
	opts.Benchmark = true
	opts.Site["dfs.blocksize"] = "134217728" // Hadoop's default
	cluster, err := hadooptest.Start(opts)
	if err != nil {
		return nil, err
	}
	h.root.onRemove(func() error {
		cluster.Stop()
		return nil
	})
	return &network{Cluster: cluster, slow: opts.Proxied}, nil
}

func (n *network) nameNode() string {
	if n.slow {
		return n.NameNodeProxy().Addr()
	}
	return n.URL[len("hdfs://"):]
}

// clientFlag sends yarnfs through the DataNode's proxy, if it has one.
func (n *network) clientFlag() string {
	return fmt.Sprint("-Ddfs.client.use.datanode.hostname=", n.slow)
}

// client is the library's own.
func (n *network) client() (*hdfs.Client, error) {
	return hdfs.NewClient(hdfs.ClientOptions{Addresses: []string{n.nameNode()}, User: "reader", UseDatanodeHostname: n.slow})
}

// withYARN starts stock YARN, unless it runs.
func (n *network) withYARN() error {
	if n.hasYARN {
		return nil
	}
	log.Print("starting stock YARN")
	n.hasYARN = true
	return n.StartYARN(1)
}

type traffic struct {
	hadooptest.Counters
	proxied int64
}

func (n *network) traffic() (t traffic, err error) {
	t.Counters, err = n.Counters()
	if n.slow {
		t.proxied = n.DataNodeProxy(1).Forwarded()
	}
	return t, err
}

// since prefers the proxy's count where that is the larger, as Hadoop's leaves out abandoned reads.
func (n *network) since(before traffic) (sent, calls float64, err error) {
	now, err := n.traffic()
	counted, proxied := now.BytesSent-before.BytesSent, now.proxied-before.proxied
	if n.slow && proxied < counted/2 {
		err = errors.Join(err, fmt.Errorf("of %d bytes only %d took the slow link", counted, proxied))
	}
	return float64(max(counted, proxied)), float64(now.NameNodeCalls - before.NameNodeCalls), err
}

// logSlowLink measures the link with a file that is several times the throttle's burst.
func (n *network) logSlowLink(path string) error {
	client, err := n.client()
	if err != nil {
		return err
	}
	defer client.Close()
	var trips samples
	for range 200 {
		start := time.Now()
		if _, err := client.Stat(path); err != nil {
			return err
		}
		trips = append(trips, time.Since(start).Seconds())
	}
	file, err := client.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.CopyN(io.Discard, file, slowBytesPerSecond); err != nil { // uses up the burst
		return err
	}
	start := time.Now()
	size, err := io.CopyN(io.Discard, file, slowBytesPerSecond)
	log.Printf("on the slow link a NameNode call takes %s, and a long read gets %s/s",
		milliseconds.format(trips.median()), megabytes.format(float64(size)/time.Since(start).Seconds()))
	return err
}
