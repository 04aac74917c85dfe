package hadooptest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os/user"
	"path"
	"slices"
	"time"

	"github.com/colinmarc/hdfs/v2"
	krbclient "github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
)

// Do calls f with a superuser's client, which bypasses the proxies. Like Put, Mkdir, Chmod, Chown
// and Remove it needs no JVM. For files in encryption zones, use FsShell.
func (c *Cluster) Do(f func(*hdfs.Client) error) error {
	me, err := user.Current()
	if err != nil {
		return err
	}
	opts := hdfs.ClientOptions{Addresses: []string{address(daemonHost, c.port)}, User: me.Username}
	if c.opts.HA {
		opts.Addresses = append(opts.Addresses, address(daemonHost, c.port+2))
	}
	if c.opts.Secure {
		login, err := c.superuserLogin()
		if err != nil {
			return err
		}
		defer login.Destroy()
		opts.User, opts.KerberosClient, opts.KerberosServicePrincipleName = "", login, "hdfs/localhost"
		opts.DataTransferProtection = cmp.Or(c.opts.DataProtection, "authentication")
		if c.opts.Router {
			opts.KerberosServicePrincipleName = "router/localhost"
		}
	}
	client, err := hdfs.NewClient(opts)
	if err != nil {
		return err
	}
	defer client.Close()
	return f(client)
}

func (c *Cluster) superuserLogin() (*krbclient.Client, error) {
	conf, err := config.Load(c.Krb5Conf())
	if err != nil {
		return nil, err
	}
	cache, err := credentials.LoadCCache(c.CCache("hdfs"))
	if err != nil {
		return nil, err
	}
	return krbclient.NewFromCCache(cache, conf, krbclient.DisablePAFXFAST(true))
}

// Put writes a file with mode 0644 on every DataNode. It makes the parents, and replaces a file
// that is there. The block size is the cluster's dfs.blocksize.
func (c *Cluster) Put(name string, data []byte) error { return c.PutFrom(name, bytes.NewReader(data)) }

// PutFrom is Put for content that is too large for memory.
func (c *Cluster) PutFrom(name string, content io.Reader) error {
	return c.holder(name).Do(func(client *hdfs.Client) error {
		defaults, err := client.ServerDefaults()
		if err != nil {
			return err
		}
		if err := client.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		if err := client.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		file, err := client.CreateFile(name, c.opts.DataNodes, defaults.BlockSize, 0o644)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, CloseFile(client, name, file))
	})
}

// CloseFile closes a file written through Do, waiting until the NameNode has heard of its blocks.
func CloseFile(client *hdfs.Client, name string, file *hdfs.FileWriter) error {
	err := file.Close()
	for tries := 0; hdfs.IsErrReplicating(err) && tries < 300; tries++ {
		time.Sleep(10 * time.Millisecond)
		err = file.Close()
	}
	// The library names the last block only in its first request. If the NameNode ignored that one, only a
	// recovery closes the file. Asking for it again begins it anew, so it gets time.
	for tries := 0; hdfs.IsErrReplicating(err) && tries < 10; tries++ {
		if closed, _ := client.RecoverLease(name); closed {
			return nil
		}
		time.Sleep(3 * time.Second)
	}
	return err
}

// Replicated reports whether the first NameNode knows of each block of a file on every DataNode.
// Put returns once it knows of one replica.
func (c *Cluster) Replicated(name string) (bool, error) {
	me, err := user.Current()
	if err != nil {
		return false, err
	}
	type block struct{ Names []string }
	var page struct {
		BlockLocations struct{ BlockLocation []block }
	}
	query := url.Values{"op": {"GETFILEBLOCKLOCATIONS"}, "user.name": {me.Username}}
	at := url.URL{Scheme: "http", Host: address(daemonHost, c.holder(name).port+1), Path: "/webhdfs/v1" + name, RawQuery: query.Encode()}
	if err := getJSON(at.String(), &page); err != nil {
		return false, err
	}
	return !slices.ContainsFunc(page.BlockLocations.BlockLocation, func(b block) bool { return len(b.Names) < c.opts.DataNodes }), nil
}

// Mkdir makes a directory and its parents.
func (c *Cluster) Mkdir(name string, perm fs.FileMode) error {
	return c.holder(name).Do(func(client *hdfs.Client) error { return client.MkdirAll(name, perm) })
}

// Chmod sets permissions.
func (c *Cluster) Chmod(name string, perm fs.FileMode) error {
	return c.holder(name).Do(func(client *hdfs.Client) error { return client.Chmod(name, perm) })
}

// Chown sets the owner and the group, where they are not empty.
func (c *Cluster) Chown(name, owner, group string) error {
	return c.holder(name).Do(func(client *hdfs.Client) error { return client.Chown(name, owner, group) })
}

// Remove deletes a file or a whole tree, if it is there.
func (c *Cluster) Remove(name string) error {
	return c.holder(name).Do(func(client *hdfs.Client) error { return client.RemoveAll(name) })
}
