package hadooptest

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
)

func TestDaemonsEndWithAKilledTest(t *testing.T) {
	if os.Getenv("YARNFS_TEST_VICTIM") != "" {
		c := New(t, Options{})
		Require(t, c.Put("/dir/file", []byte("x")))
		fmt.Println(c.Dir)
		_, _ = os.Stdin.Read(make([]byte, 1))
		return
	}
	_, err := findScript(Options{})
	Require(t, err)
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), "YARNFS_TEST_VICTIM=1")
	_, err = victim.StdinPipe()
	Require(t, err)
	output, err := victim.StdoutPipe()
	Require(t, err)
	Require(t, victim.Start())
	line, _ := bufio.NewReader(output).ReadString('\n')
	dir := strings.TrimSpace(line)
	var pids []string
	files, _ := filepath.Glob(dir + "/*.pid")
	for _, file := range files {
		pid, _ := os.ReadFile(file)
		pids = append(pids, strings.TrimSpace(string(pid)))
	}
	_ = victim.Process.Kill()
	_ = victim.Wait()
	if len(pids) != 2 {
		t.Fatalf("the cluster has the daemons %v; its test said %q", pids, line)
	}

	for _, err := os.Stat(dir); err == nil; _, err = os.Stat(dir) {
		time.Sleep(20 * time.Millisecond)
	}
	for _, pid := range pids {
		if command, _ := os.ReadFile("/proc/" + pid + "/cmdline"); strings.Contains(string(command), dir) {
			t.Errorf("the daemon %s still runs", pid)
		}
	}
}

// One NodeManager is enough for tests/yarn, which always runs.
func TestTwoNodeManagers(t *testing.T) {
	soak.Only(t)
	jar := filepath.Join(t.TempDir(), "extra.jar")
	Require(t, os.WriteFile(jar, nil, 0o600))
	c := New(t, Options{NodeManagers: 2, NodeManagerJars: []string{jar}, Site: map[string]string{"yarn.nodemanager.resource.memory-mb": "3000"}})
	for n := 1; n <= 2; n++ {
		for path, want := range map[string]string{"/ws/v1/node/info": `"totalPmemAllocatedContainersMB":3000`, "/jmx?qry=java.lang:type=Runtime": "/extra.jar"} {
			page, err := exec.Command("curl", "-fsS", "--noproxy", "*", c.NodeManagerURL(n)+path).Output()
			if err != nil || !strings.Contains(string(page), want) {
				t.Errorf("nodemanager%d shows no %s at %s: %v", n, want, path, err)
			}
		}
	}
	if got, err := c.YarnRun("echo hello"); err != nil || got.Output != "hello\n" {
		t.Errorf("got %+v, %v", got, err)
	}
}

// The packages that use these options test each of them. This is all of them at once.
func TestEveryOptionTogether(t *testing.T) {
	soak.Only(t)
	for _, secure := range []bool{false, true} {
		t.Run(fmt.Sprint("secure=", secure), func(t *testing.T) {
			c := New(t, Options{Router: true, KMS: true, SSD: true, Proxied: true, Secure: secure,
				DaemonSite: map[string]string{"dfs.namenode.accesstime.precision": "0"}})
			Require(t, c.Put("/data/plain", []byte("plain ")))
			Require(t, c.MakeZone("/data/zone", 256))
			_, err := c.FsShell("-cp", "/data/plain", "/data/zone/secret")
			Require(t, err)
			Require(t, c.StopDaemon("kms"))
			Require(t, c.StartDaemon("kms"))
			if got, err := c.FsShell("-cat", "/data/plain", "/data/zone/secret"); err != nil || got != "plain plain " {
				t.Errorf("got %q, %v", got, err)
			}
			if !strings.Contains(c.Nameservice(1).Log("namenode"), "cmd=open\tsrc=/data/zone/secret") {
				t.Error("the second nameservice's audit log lacks the file")
			}
			if !strings.Contains(c.Nameservice(1).Log("datanode1"), "StorageType: SSD") {
				t.Error("the DataNode has no SSD")
			}
			if site, _ := os.ReadFile(c.ConfDir + "/hdfs-site.xml"); strings.Contains(string(site), "accesstime") {
				t.Error("clients get the daemons' keys")
			}
			if tokens, _ := os.ReadFile(c.TokenFile("alice")); secure && !strings.Contains(string(tokens), "kms-dt") {
				t.Error("alice has no token for the KMS")
			}
		})
	}
}

func TestFiveSecureDataNodes(t *testing.T) {
	soak.Only(t)
	c := New(t, Options{DataNodes: 5, Proxied: true, Secure: true})
	_, err := c.FsShell("-D", "dfs.replication=5", "-put", c.Krb5Conf(), "/file")
	Require(t, err)
	var accepted int64
	for n := 1; n <= 5; n++ {
		accepted += c.DataNodeProxy(n).Accepted()
		if !strings.Contains(c.Log(fmt.Sprint("datanode", n)), "op: HDFS_WRITE") {
			t.Errorf("datanode%d got no block", n)
		}
	}
	if accepted == 0 {
		t.Error("the client passed no proxy")
	}
}
