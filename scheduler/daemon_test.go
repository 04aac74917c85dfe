package scheduler

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"maps"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

var trivial = api.Submission{Master: api.Launch{Shell: "true"}, MasterSize: api.Size{MemoryMB: 1024, VCores: 1}}

// daemon is Run on a port of its own.
type daemon struct {
	t        testing.TB
	dir, url string
	confDir  string
	keys     map[string]string
	key      ed25519.PrivateKey
	reload   chan os.Signal
	stop     func()

	mu  sync.Mutex
	log bytes.Buffer
}

func newDaemon(t testing.TB, keys map[string]string) *daemon {
	d := &daemon{t: t, dir: t.TempDir(), reload: make(chan os.Signal)}
	d.keys = map[string]string{"yarnfs.staging-dir": "file://" + d.dir + "/staging"}
	maps.Copy(d.keys, keys)
	return d
}

func (d *daemon) Write(line []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.Write(line)
}

func (d *daemon) logged(text string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Contains(d.log.String(), text)
}

func (d *daemon) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *daemon) refused(err error, kind api.Exception) {
	d.t.Helper()
	if !api.Refused(err, kind) {
		d.t.Errorf("got %v, want %s", err, kind)
	}
}

// file writes what key names.
func (d *daemon) file(key, text string) {
	d.keys[key] = filepath.Join(d.dir, key)
	d.check(os.WriteFile(d.keys[key], []byte(text), 0o700))
}

// secure turns on authentication and TLS.
func (d *daemon) secure() *daemon {
	public, key, _ := ed25519.GenerateKey(nil)
	der, _ := x509.MarshalPKCS8PrivateKey(key)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	d.check(err)
	keyText, certText := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	d.key = key
	d.file(httpd.SigningKeyKey, "\ufeff"+strings.ReplaceAll(string(keyText), "\n", "\r\n"))
	d.file("yarnfs.tls.key-file", string(keyText))
	d.file("yarnfs.tls.cert-file", string(certText))
	return d
}

func (d *daemon) run(listen string) error {
	conf := hadoopconf.FromMap(d.keys)
	if d.confDir != "" {
		var overrides []string
		for key, value := range d.keys {
			overrides = append(overrides, key+"="+value)
		}
		var err error
		conf, err = hadoopconf.Load(d.confDir, overrides)
		d.check(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan string, 1), make(chan error, 1)
	go func() {
		ended <- Run(ctx, Options{
			Conf: conf, Listen: listen, StateDir: d.dir + "/state", Version: "test",
			Log: slog.New(slog.NewTextHandler(d, nil)), Ready: func(url string) { ready <- url }, Reload: d.reload,
		})
	}()
	select {
	case err := <-ended:
		cancel()
		return err
	case d.url = <-ready:
	}
	d.stop = sync.OnceFunc(func() {
		cancel()
		d.check(<-ended)
	})
	d.t.Cleanup(d.stop)
	return nil
}

func (d *daemon) start() *daemon {
	d.t.Helper()
	d.check(d.run("127.0.0.1:0"))
	return d
}

func (d *daemon) as(caller httpd.Caller) *api.Client {
	c, err := api.NewClient(d.url, d.keys["yarnfs.tls.cert-file"])
	d.check(err)
	c.User = caller.Name
	if d.key != nil && caller.Name != "" {
		c.Token, err = httpd.Mint(d.key, caller, time.Hour)
		d.check(err)
	}
	return c
}

func (d *daemon) user(name string) *api.Client { return d.as(httpd.Caller{Name: name}) }

func (d *daemon) submit(c *api.Client) api.AppID {
	d.t.Helper()
	reserved, err := c.NewApplication(d.t.Context())
	d.check(err)
	_, err = c.Submit(d.t.Context(), reserved.ID, trivial)
	d.check(err)
	return reserved.ID
}

// registration describes a node that is never called, since the agent makes every call.
func registration(id string) nodeapi.Registration {
	return nodeapi.Registration{ID: id, URL: "http://" + id, Total: api.Size{MemoryMB: 4096, VCores: 4}}
}

func (d *daemon) register(c *api.Client, r nodeapi.Registration) (reply nodeapi.Registered, err error) {
	err = c.Call(d.t.Context(), http.MethodPost, nodeapi.RegisterPath, r, &reply)
	return reply, err
}

func (d *daemon) nodes() map[string]api.Node {
	list, err := d.user("alice").Nodes(d.t.Context())
	d.check(err)
	byID := map[string]api.Node{}
	for _, n := range list {
		byID[n.ID] = n
	}
	return byID
}
