package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// A node's summary changes at one heartbeat in so many.
const beatsPerSummary = 30

var errExpired = errors.New("the node has expired")

// simulatedNode speaks as a node agent does: a heartbeat is always open, and news goes on a second connection.
type simulatedNode struct {
	*load
	id, session string
	cache       inventory.Summary
	waiting     line

	telling sync.Mutex
	news    line
}

// sharedArchives gives some of a thousand.
func sharedArchives(first, count int) (archives []resource.Resource) {
	for i := range count {
		url := fmt.Sprintf("hdfs://nn/archive%d.zip", (first+i)%1000)
		archives = append(archives, resource.Resource{URL: url, Type: resource.Archive, Visibility: resource.Public, Timestamp: 1})
	}
	return archives
}

// newSimulatedNode has a full summary, of which three quarters are on no other node.
func newSimulatedNode(l *load, number int) *simulatedNode {
	var items []inventory.Item
	for _, key := range inventory.Keys(sharedArchives(number, inventory.Max/4), "", "") {
		items = append(items, inventory.NewItem(key, 500<<20))
	}
	for len(items) < inventory.Max {
		items = append(items, uniqueItem())
	}
	return &simulatedNode{load: l, id: fmt.Sprintf("node%d.invalid:8042", number), cache: inventory.NewSummary(items)}
}

func uniqueItem() inventory.Item { return inventory.NewItem(inventory.Key(rand.Uint64()<<8), 100<<20) }

func (n *simulatedNode) start() error {
	var terms nodeapi.Registered
	registration := nodeapi.Registration{ID: n.id, URL: "http://" + n.id, Total: api.Size{MemoryMB: 64 << 10, VCores: 32}}
	if err := n.waiting.call(n.load, nodeapi.RegisterPath, registration, &terms); err != nil {
		return err
	}
	n.session = terms.Session
	n.work.Go(func() error {
		// Real nodes do not start together.
		err := cmp.Or(n.sleep(rand.N(heartbeatInterval)), n.beat())
		if errors.Is(err, errExpired) {
			n.record(func() { n.expired++ })
			return nil
		}
		return err
	})
	return nil
}

func (n *simulatedNode) beat() error {
	h := nodeapi.Heartbeat{Node: n.id, Session: n.session, Wait: true, Cache: &n.cache}
	for {
		var orders nodeapi.Orders
		began := time.Now()
		if err := n.waiting.call(n.load, nodeapi.HeartbeatPath, h, &orders); err != nil {
			return err
		}
		if late := time.Since(began) - heartbeatInterval; len(orders.Commands) == 0 {
			n.record(func() { n.latencies = append(n.latencies, late.Seconds()) })
		}
		for _, c := range orders.Commands {
			h.Done = c.Number
			if c.Start != nil {
				n.work.Go(func() error { return n.runMaster(c.Start) })
			}
		}
		h.Cache = nil
		if rand.IntN(beatsPerSummary) == 0 {
			n.cache[rand.IntN(len(n.cache))] = uniqueItem()
			n.cache, h.Cache = inventory.NewSummary(n.cache), &n.cache
		}
	}
}

func (n *simulatedNode) runMaster(start *nodeapi.StartMaster) error {
	if err := n.tell(start.Container, api.Running); err != nil {
		return err
	}
	return n.master(start.MasterToken)
}

func (n *simulatedNode) runTask(c api.Container) error {
	return cmp.Or(n.tell(c.ID, api.Running), n.sleep(taskTime/2+rand.N(taskTime)), n.tell(c.ID, api.Done))
}

func (n *simulatedNode) tell(id api.ContainerID, state api.ContainerState) error {
	n.telling.Lock()
	defer n.telling.Unlock()
	report := nodeapi.Report{ContainerStatus: api.ContainerStatus{ID: id, State: state}, Size: taskSize}
	err := n.news.call(n.load, nodeapi.HeartbeatPath, nodeapi.Heartbeat{Node: n.id, Session: n.session, Containers: []nodeapi.Report{report}}, new(nodeapi.Orders))
	if errors.Is(err, errExpired) { // beat counts that
		return nil
	}
	return err
}

// line is a connection that sends what api.Client would, for a fraction of its CPU time: the nodes share
// their cores with what they measure.
type line struct {
	conn   net.Conn
	reader *bufio.Reader
}

func (c *line) call(l *load, path string, request, reply any) error {
	address := strings.TrimPrefix(l.url, "http://")
	if c.conn == nil {
		conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", address)
		if err != nil {
			return err
		}
		context.AfterFunc(l.ctx, func() { conn.Close() })
		c.conn, c.reader = conn, bufio.NewReaderSize(conn, 512)
	}
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	const format = "POST %s%s HTTP/1.1\r\nHost: %s\r\nUser-Agent: Go-http-client/1.1\r\nContent-Length: %d\r\n" +
		"Authorization: Bearer %s\r\nContent-Type: application/json\r\nAccept-Encoding: gzip\r\n\r\n%s"
	if _, err := fmt.Fprintf(c.conn, format, api.Prefix, path, address, len(body), l.nodeToken, body); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil || response.StatusCode == http.StatusOK {
		return cmp.Or(err, json.Unmarshal(body, reply))
	}
	var refusal struct{ RemoteException *api.Error }
	if json.Unmarshal(body, &refusal) == nil && refusal.RemoteException != nil && api.Refused(refusal.RemoteException, api.NotRegistered) {
		return errExpired
	}
	return fmt.Errorf("%s answered %s: %s", path, response.Status, body)
}
