package hadooptest

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/colinmarc/hdfs/v2"
)

// mountPoint is the one entry in the Router's mount table, as tests/hadoop/cluster adds it.
const mountPoint = "/data"

// Nameservice is the first (0) or the second (1) cluster behind the Router, with Options.Router. It has the
// NameNode, the DataNodes, their proxies and their logs. It stops with the Router, and has no token files.
func (c *Cluster) Nameservice(n int) *Cluster { return c.nameservices[n] }

// AddMountPoint takes the arguments of `hdfs dfsrouteradmin -add`. The nameservices are ns0 and ns1.
func (c *Cluster) AddMountPoint(args ...string) error {
	_, err := c.run(append([]string{"mount"}, args...)...)
	return err
}

// holder is the cluster whose NameNode has the file.
func (c *Cluster) holder(name string) *Cluster {
	switch {
	case !c.opts.Router:
		return c
	case strings.HasPrefix(name+"/", mountPoint+"/"):
		return c.nameservices[1]
	}
	return c.nameservices[0]
}

// front is the cluster that runs the KDC and the KMS.
func (c *Cluster) front() *Cluster {
	if c.router != nil {
		return c.router
	}
	return c
}

func (c *Cluster) startRouter() error {
	if c.opts.HA {
		return errors.New("the options Router and HA exclude each other")
	}
	for range 2 {
		nameservice, err := prepare(c.nameserviceOptions())
		if err != nil {
			return err
		}
		nameservice.router = c
		c.nameservices = append(c.nameservices, nameservice)
	}
	if c.opts.Secure {
		if _, err := c.run("kdc"); err != nil {
			return err
		}
	}
	var starts sync.WaitGroup
	var failures [3]error
	for n, nameservice := range c.nameservices {
		starts.Go(func() { failures[n] = nameservice.start() })
	}
	_, failures[2] = c.run("router", strconv.Itoa(c.nameservices[0].port), strconv.Itoa(c.nameservices[1].port))
	starts.Wait()
	if err := errors.Join(failures[:]...); err != nil {
		return err
	}
	if err := c.awaitRoutes(); err != nil || !c.opts.Secure {
		return err
	}
	_, err := c.run("users")
	return err
}

func (c *Cluster) nameserviceOptions() Options {
	opts := c.opts
	opts.Router, opts.KMS, opts.Plugin, opts.NodeManagers = false, false, false, 0
	opts.DaemonSite = map[string]string{}
	if c.opts.KMS {
		opts.DaemonSite["hadoop.security.key.provider.path"] = c.KMSURI()
	}
	maps.Copy(opts.DaemonSite, c.opts.DaemonSite)
	return opts
}

// awaitRoutes waits until the Router has found both NameNodes and loaded its mount table.
func (c *Cluster) awaitRoutes() error {
	for _, probe := range []string{"/.ready", mountPoint + "/.ready"} {
		if err := c.Mkdir(probe, 0o755); err != nil {
			return err
		}
		remove := func(client *hdfs.Client) error { return client.Remove(probe) }
		err := c.Do(remove)
		for deadline := time.Now().Add(2 * time.Minute); err != nil && time.Now().Before(deadline); {
			time.Sleep(200 * time.Millisecond)
			err = c.Do(remove)
		}
		if err != nil {
			return fmt.Errorf("the Router does not serve: %w\n%s", err, c.Log("router"))
		}
	}
	return nil
}
