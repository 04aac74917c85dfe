// Package hadooptest runs Apache Hadoop's own HDFS and YARN on loopback, for tests and
// benchmarks. It wraps the scripts in tests/hadoop.
package hadooptest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/faultproxy"
)

// ErrMissingTools means that this machine lacks Java, Maven or, for a secure cluster, MIT Kerberos.
var ErrMissingTools = errors.New("cannot run Hadoop here")

// Options describes a cluster. The zero value is one NameNode and one DataNode, without Kerberos.
type Options struct {
	// DataNodes is 1 to 9. They are named datanode1, datanode2 and so on.
	DataNodes int
	// HA starts namenode and namenode2 as the nameservice "pair", with namenode active.
	HA bool
	// Router starts two nameservices, each with its own DataNodes, and the daemon "router" before them.
	// /data lies on the second, and all else on the first. See Nameservice. It excludes HA.
	Router bool
	// KMS starts the daemon "kms", which the NameNode announces and ConfDir does not name. See MakeZone.
	KMS bool
	// PrivilegedPorts puts the daemons on ports below 1024, which takes root.
	PrivilegedPorts bool
	// SSD gives each DataNode a folder of the storage type SSD, beside its DISK.
	SSD bool
	// Secure starts a KDC too, with the users alice and bob and the superuser hdfs.
	Secure bool
	// RPCProtection and DataProtection are authentication (the default), integrity or privacy.
	RPCProtection, DataProtection string
	// Proxied puts a fault proxy before each DataNode for clients that use ConfDir, and offers one
	// before the first NameNode. See DataNodeProxy and NameNodeProxy.
	Proxied bool
	// NodeManagers, 1 to 9, starts stock YARN too: resourcemanager, nodemanager1 and so on.
	NodeManagers int
	// Heartbeat is that of the NodeManagers. It defaults to YARN's second.
	Heartbeat time.Duration
	// NodeManagerJars are added to the NodeManagers' class path.
	NodeManagerJars []string
	// NodeManagerUser is the Unix user of the NodeManagers and their containers, and NodeManagerJava their java.
	NodeManagerUser, NodeManagerJava string
	// Plugin builds yarnfs's plug-in and installs it. Each NodeManager looks for a mount at its Socket.
	Plugin bool
	// Version replaces the Hadoop version in tests/hadoop/pom.xml.
	Version string
	// Site holds further keys for each of the site files, and for capacity-scheduler.xml.
	Site map[string]string
	// DaemonSite holds keys that HDFS's daemons and the KMS get, and ConfDir does not. The KMS's ACLs go here.
	DaemonSite map[string]string
	// Benchmark leaves the optimising compiler on, which makes Java start slower and run faster.
	// It also keeps Counters fresh.
	Benchmark bool
}

// Cluster is a running HDFS. No daemon outlives this process, even when it is killed.
type Cluster struct {
	// URL is hdfs://127.0.0.1:PORT, or hdfs://pair.
	URL string
	// ConfDir serves as HADOOP_CONF_DIR. Anyone may read it.
	ConfDir string
	// Dir holds the configuration, data and logs. Stop removes it.
	Dir string

	opts     Options
	script   string
	port     int
	portLock net.Listener
	proxies  map[int]*faultproxy.Proxy // by port
	watchdog *exec.Cmd
	lifeline *os.File // the watchdog acts when every copy of this is closed
	standby  string
	realm    string // empty for the default
	stopOnce sync.Once

	nameservices []*Cluster // behind this Router
	router       *Cluster   // before this nameservice
}

// New starts a cluster that stops when the test ends.
func New(tb testing.TB, opts Options) *Cluster {
	tb.Helper()
	c, err := Start(opts)
	Require(tb, err)
	tb.Cleanup(c.Stop)
	return c
}

// Require fails the test on an error from Start. Missing tools only skip it, unless CI=true.
func Require(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, ErrMissingTools) && os.Getenv("CI") != "true" {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// Start starts a cluster on free ports and waits until it serves. The first call on a machine
// fetches Hadoop's jars with Maven.
func Start(opts Options) (*Cluster, error) {
	c, err := prepare(opts)
	if err != nil {
		return nil, err
	}
	if err := c.start(); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start Hadoop: %w", err)
	}
	return c, nil
}

// prepare makes a cluster that has its folder, ports and proxies, and no daemon yet.
func prepare(opts Options) (*Cluster, error) {
	opts.DataNodes = cmp.Or(opts.DataNodes, 1)
	script, err := findScript(opts)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "yarnfs-hdfs-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, ConfDir: filepath.Join(dir, "conf"), opts: opts, script: script, standby: "namenode2"}
	if err := c.setUp(); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start Hadoop: %w", err)
	}
	return c, nil
}

func (c *Cluster) setUp() error {
	if err := os.Chmod(c.Dir, 0o755); err != nil {
		return err
	}
	if err := c.startWatchdog(); err != nil {
		return err
	}
	if err := c.reservePorts(); err != nil {
		return err
	}
	c.URL = "hdfs://" + address(daemonHost, c.port)
	if c.opts.HA {
		c.URL = "hdfs://pair"
	}
	if c.opts.Proxied {
		if err := c.startProxies(); err != nil {
			return err
		}
	}
	if c.opts.Plugin {
		if err := c.installPlugin(); err != nil {
			return err
		}
	}
	if c.opts.Benchmark || c.opts.Plugin {
		return c.shortenMetricsPeriod()
	}
	return nil
}

func (c *Cluster) start() (err error) {
	if c.opts.Router {
		err = c.startRouter()
	} else {
		_, err = c.run("hdfs", strconv.Itoa(c.opts.DataNodes))
	}
	if err == nil && c.opts.NodeManagers > 0 {
		err = c.StartYARN(c.opts.NodeManagers)
	}
	return err
}

func (c *Cluster) startWatchdog() error {
	read, write, err := os.Pipe()
	if err != nil {
		return err
	}
	defer read.Close()
	c.lifeline = write
	watchdog := exec.CommandContext(context.Background(), "sh", "-c", `read -r _; "$0" "$1" stop; rm -rf "$1"`, c.script, c.Dir)
	watchdog.Stdin = read
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := watchdog.Start(); err != nil {
		return err
	}
	c.watchdog = watchdog
	return nil
}

// Stop kills the daemons and removes Dir. Further calls do nothing.
func (c *Cluster) Stop() {
	c.stopOnce.Do(func() {
		for _, nameservice := range c.nameservices {
			nameservice.Stop()
		}
		for _, proxy := range c.proxies {
			proxy.Close()
		}
		_ = c.lifeline.Close()
		if c.watchdog != nil {
			_ = c.watchdog.Wait()
		}
		_ = os.RemoveAll(c.Dir)
		if c.portLock != nil {
			_ = c.portLock.Close()
		}
	})
}

// StopDaemon kills namenode, namenode2, router, kms, kdc, resourcemanager, or one such as datanode1
// or nodemanager1.
func (c *Cluster) StopDaemon(name string) error {
	_, err := c.run("stop", name)
	return err
}

// StartDaemon starts a stopped daemon of Hadoop's. When it returns, a NameNode may still be in safe mode,
// and a DataNode or one of YARN's still starting. One of a pair comes back as the standby.
func (c *Cluster) StartDaemon(name string) error {
	_, err := c.run("start", name)
	return err
}

// Failover makes the standby of a pair active, whether or not the other NameNode still runs.
func (c *Cluster) Failover() error {
	if _, err := c.run("activate", c.standby); err != nil {
		return err
	}
	c.standby = map[string]string{"namenode": "namenode2", "namenode2": "namenode"}[c.standby]
	return nil
}

// FsShell runs `hadoop fs` as the superuser and returns its output. It takes a second or two.
func (c *Cluster) FsShell(args ...string) (string, error) {
	return c.run(append([]string{"fs"}, args...)...)
}

// FsShellAs is FsShell with the ticket of alice or bob, on a secure cluster.
func (c *Cluster) FsShellAs(user string, args ...string) (string, error) {
	return c.runAs(user, append([]string{"fs"}, args...)...)
}

// Java runs one of Hadoop's tools, such as org.apache.hadoop.hdfs.tools.DFSAdmin, as the superuser.
func (c *Cluster) Java(class string, args ...string) (string, error) {
	return c.run(append([]string{"java", class}, args...)...)
}

// Krb5Conf is the file for KRB5_CONFIG, on a secure cluster.
func (c *Cluster) Krb5Conf() string { return filepath.Join(c.front().Dir, "krb5.conf") }

// Principal is the Kerberos name of alice or bob.
func (c *Cluster) Principal(user string) string { return user + "@" + c.Realm() }

// Keytab is the keytab of alice, bob or hdfs.
func (c *Cluster) Keytab(user string) string { return filepath.Join(c.front().Dir, user+".keytab") }

// CCache is the ticket cache of alice, bob or hdfs, for KRB5CCNAME.
func (c *Cluster) CCache(user string) string { return filepath.Join(c.front().Dir, user+".ccache") }

// TokenFile is for HADOOP_TOKEN_FILE_LOCATION. Alice's has the Writable format, bob's protobuf.
// It has a token of the NameNode's or the Router's, and one of the KMS's if there is a KMS.
func (c *Cluster) TokenFile(user string) string { return filepath.Join(c.Dir, user+".token") }

// Log returns what all runs of a daemon have logged. A NameNode's has its audit log too.
func (c *Cluster) Log(name string) string {
	log, _ := os.ReadFile(filepath.Join(c.Dir, "logs", name+".log"))
	return string(log)
}

func (c *Cluster) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), c.script, append([]string{c.Dir}, args...)...)
	cmd.Env = append(os.Environ(), c.environment()...)
	return cmd
}

func (c *Cluster) run(args ...string) (string, error) { return c.runAs("hdfs", args...) }

func (c *Cluster) runAs(user string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := c.command(args...)
	cmd.Env = append(cmd.Env, "AS="+user)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// The watchdog waits for the script too, which may be about to start a daemon.
	cmd.ExtraFiles = []*os.File{c.lifeline}
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(c.script), strings.Join(args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (c *Cluster) environment() []string {
	site := map[string]string{}
	if c.opts.Proxied {
		site["dfs.datanode.hostname"] = proxyHost
		site["dfs.client.use.datanode.hostname"] = "true"
	}
	if c.opts.Plugin {
		site["yarn.nodemanager.container-executor.class"] = "yarnfs.hadoop.LazyDefaultContainerExecutor"
		site["yarnfs.socket"] = c.socket("${daemon}")
	}
	maps.Copy(site, c.opts.Site)
	realmDir := ""
	if c.router != nil {
		realmDir = c.router.Dir
	}
	flags := "-XX:TieredStopAtLevel=1"
	if c.opts.NodeManagers == 0 { // Hadoop starts sooner, but the plug-in's classes must be verified
		flags += " -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
	}
	if c.opts.Benchmark {
		flags = ""
	}
	return []string{
		"PORT=" + strconv.Itoa(c.port), "HA=" + strconv.FormatBool(c.opts.HA), "SITE=" + lines(site),
		"DAEMON_SITE=" + lines(c.opts.DaemonSite), "REALM=" + c.Realm(), "REALM_DIR=" + realmDir, "ZOOKEEPER=",
		"KMS=" + strconv.FormatBool(c.opts.KMS), "SSD=" + strconv.FormatBool(c.opts.SSD),
		"RPC_PROTECTION=" + c.opts.RPCProtection, "DATA_PROTECTION=" + c.opts.DataProtection,
		"JVM_FLAGS=" + flags, "AS=", "EXTRA_CLASSPATH=" + strings.Join(c.opts.NodeManagerJars, ":"),
		"NODEMANAGER_USER=" + c.opts.NodeManagerUser, "NODEMANAGER_JAVA=" + c.opts.NodeManagerJava, "HADOOP_VERSION=" + c.opts.Version,
		fmt.Sprint("HEARTBEAT_MS=", cmp.Or(c.opts.Heartbeat, time.Second).Milliseconds()),
	}
}

func lines(keys map[string]string) string {
	var text strings.Builder
	for key, value := range keys {
		fmt.Fprintf(&text, "%s=%s\n", key, value)
	}
	return text.String()
}

// JavaWithYARN runs a class or a source file with YARN's jars on the class path. It needs no cluster.
func JavaWithYARN(tb testing.TB, class string, args ...string) string {
	tb.Helper()
	script, err := findScript(Options{NodeManagers: 1})
	Require(tb, err)
	dir := tb.TempDir()
	cmd := exec.CommandContext(tb.Context(), "sh", append([]string{"-ec",
		// The script goes by this file in choosing the jars.
		`dir=$1; shift; mkdir "$dir/conf"; echo '<configuration/>' >"$dir/conf/yarn-site.xml"; "$0" "$dir" jars; exec "$0" "$dir" java "$@"`,
		script, dir, class}, args...)...)
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "JVM_FLAGS=-XX:TieredStopAtLevel=1")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		tb.Fatalf("java %s: %v\n%s%s", class, err, output, &stderr)
	}
	return string(output)
}

// findScript looks upwards from the working directory, which `go test` sets inside the module.
func findScript(opts Options) (string, error) {
	name, tools := "cluster", []string{"java", "mvn", "curl"}
	if opts.NodeManagers > 0 {
		tools = append(tools, "javac")
	}
	if opts.Secure {
		name, tools = "secure-cluster", append(tools, "javac", "krb5kdc", "kadmin.local", "kinit")
	}
	for _, tool := range tools {
		if !installed(tool) && !installed("/usr/sbin/"+tool) {
			return "", fmt.Errorf("%w: %s is not installed", ErrMissingTools, tool)
		}
	}
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if script := filepath.Join(dir, "tests", "hadoop", name); installed(script) {
			return script, nil
		}
	}
	return "", fmt.Errorf("no tests/hadoop/%s above %q", name, startDir)
}

// startDir is taken before any test can change directory.
var startDir, _ = os.Getwd()

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
