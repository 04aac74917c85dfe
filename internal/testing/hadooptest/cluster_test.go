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
	if os.Getenv("YARNFS_SOAK") == "" {
		t.Skip("set YARNFS_SOAK")
	}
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
