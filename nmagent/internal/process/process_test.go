package process

import (
	"bufio"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/nmagent/internal/process/supervisor"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	patience = time.Minute
	// untilGo keeps a script running until the test, or the removal of its directory, ends it.
	untilGo = `touch up; while [ -e up ] && [ ! -e go ]; do sleep 0.02; done; `
)

var noCgroups = []string{"resource.memory.enabled=false", "resource.cpu.enabled=false"}

// TestMain also plays an agent that starts one script and waits to be killed.
func TestMain(m *testing.M) {
	if dir := os.Getenv("AGENT_DIR"); dir != "" {
		r, err := Open(Options{Conf: &hadoopconf.Config{}, Dir: dir + "/state", Log: slog.New(slog.DiscardHandler)})
		if err == nil {
			_, err = r.Start(executor.Spec{ID: "c", Args: os.Args[1:], Dir: dir + "/work", Stdout: os.Stdout, Stderr: os.Stdout, MemoryMB: 64})
		}
		fmt.Println(err)
		time.Sleep(patience)
		return
	}
	m.Run()
}

type node struct {
	*Runner
	t         *testing.T
	dir, work string
	keys      []string
}

func newNode(t *testing.T, keys ...string) *node {
	t.Parallel()
	n := &node{t: t, dir: t.TempDir(), keys: keys}
	n.work = n.dir + "/work"
	must(t, os.Mkdir(n.work, 0o777))
	n.reopen()
	t.Cleanup(func() {
		for _, parent := range n.cgroups.parents {
			if _, err := os.Stat(parent); err == nil {
				t.Errorf("the cgroup %s is left", parent)
			}
		}
	})
	return n
}

func (n *node) reopen() {
	overrides := []string{prefix + "container-monitor.interval-ms=50"}
	for _, key := range n.keys {
		overrides = append(overrides, prefix+key)
	}
	conf, err := hadoopconf.Load("", overrides)
	must(n.t, err)
	n.Runner, err = Open(Options{Conf: conf, Dir: n.dir + "/state", VCores: 4, Log: slog.New(slog.NewTextHandler(n.t.Output(), nil))})
	must(n.t, err)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (n *node) spec(args ...string) executor.Spec {
	out, err := os.OpenFile(n.work+"/out", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	must(n.t, err)
	n.t.Cleanup(func() { out.Close() })
	return executor.Spec{ID: "c", Args: args, Dir: n.work, Stdout: out, Stderr: out, MemoryMB: 64, VCores: 1}
}

func (n *node) launch(spec executor.Spec) executor.Process {
	p, err := n.Start(spec)
	must(n.t, err)
	n.t.Cleanup(func() { p.Stop(); n.wait(p) })
	return p
}

func (n *node) shell(script string) executor.Process { return n.launch(n.spec("bash", "-c", script)) }

func (n *node) wait(p executor.Process) executor.Result {
	n.t.Helper()
	select {
	case <-p.Done():
	case <-time.After(patience):
		n.t.Fatal("the command did not end")
	}
	return p.Result()
}

func (n *node) expect(p executor.Process, code int, diagnostics string) {
	n.t.Helper()
	if got := n.wait(p); got.Code != code || !strings.Contains(got.Diagnostics, diagnostics) || diagnostics == "" && got.Diagnostics != "" {
		n.t.Errorf("ended with %+v, want %d and %q; output: %s", got, code, diagnostics, n.read("out"))
	}
}

func (n *node) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(n.work, name))
	return string(data)
}

func (n *node) until(what string, holds func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("still waiting for %s", what)
		}
	}
}

func (n *node) awaitUp() {
	n.until("the script", func() bool { _, err := os.Stat(n.work + "/up"); return err == nil })
}

func (n *node) proceed() { must(n.t, os.WriteFile(n.work+"/go", nil, 0o644)) }

func alive(pid string) bool {
	number, _ := strconv.Atoi(pid)
	p, err := procfs.NewProc(number)
	if err != nil {
		return false
	}
	stat, err := p.Stat()
	return err == nil && stat.State != "Z"
}

// Only the first 28 signals are compared: under make, glibc's own signal 32 arrives ignored.
func TestCommandGetsExactlyWhatIsGiven(t *testing.T) {
	n := newNode(t)
	spec := n.spec("sh", "-c", `printf '%s|' "$@" "$V" "$GOMAXPROCS" "$(pwd -P)"; cat; ls /proc/$$/fd; grep SigIgn /proc/$$/status | tail -c 8 >&2`, "sh", "a b", "", "$HOME {{x}}", "\xff\n")
	spec.Env = []string{"V=\xfe\"$x"}
	n.expect(n.launch(spec), 0, "")
	work, _ := filepath.EvalSymlinks(n.work)
	if got, want := n.read("out"), "a b||$HOME {{x}}|\xff\n|\xfe\"$x||"+work+"|0\n1\n2\n0000000\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEnds(t *testing.T) {
	for name, c := range map[string]struct {
		args        []string
		code        int
		diagnostics string
	}{
		"status":                {[]string{"sh", "-c", "exit 7"}, 7, ""},
		"status 137":            {[]string{"sh", "-c", "exit 137"}, 137, ""},
		"KILL is not memory":    {[]string{"sh", "-c", "kill -9 $$"}, 137, ""},
		"kills its group":       {[]string{"sh", "-c", "kill 0"}, 143, ""},
		"signals its parent":    {[]string{"sh", "-c", "for s in TERM INT HUP QUIT; do kill -$s $PPID; done; sleep 0.1; exit 3"}, 3, ""},
		"an orphan's status":    {[]string{"sh", "-c", "(sh -c 'exit 9' &); sleep 0.1; exit 4"}, 4, ""},
		"not in PATH":           {[]string{"no-such"}, 127, `"no-such": the command is not found: it is in no folder of $PATH`},
		"no such file":          {[]string{"bin/no-such"}, 127, "bin holds only moved, plain, script, true"},
		"no interpreter":        {[]string{"moved"}, 127, `"/absent/sh", is missing`},
		"not executable":        {[]string{"plain"}, 126, "permission denied"},
		"relative PATH, no #!":  {[]string{"script", "5"}, 5, ""},
		"shadowed by a non-exe": {[]string{"true"}, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			// Written by a child: a file that this process has open for writing can be "busy" to exec.
			must(t, exec.Command("sh", "-c", `cd "$0"; mkdir bin; cd bin; touch plain true; echo 'exit $1' >script; echo '#!/absent/sh' >moved; chmod +x script moved`, n.work).Run())
			spec := n.spec(c.args...)
			spec.Env = []string{"PATH=bin:/usr/bin:/bin"}
			n.expect(n.launch(spec), c.code, c.diagnostics)
		})
	}
}

func TestBadSpecsAreRefused(t *testing.T) {
	n := newNode(t)
	for want, change := range map[string]func(*executor.Spec){
		"not a file name": func(s *executor.Spec) { s.ID = "../c" },
		"empty":           func(s *executor.Spec) { s.Args = nil },
		"NUL":             func(s *executor.Spec) { s.Env = []string{"A=\x00"} },
	} {
		spec := n.spec("true")
		change(&spec)
		if _, err := n.Start(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	n.expect(n.shell("exit 3"), 3, "")
	if _, err := n.Start(n.spec("true")); !errors.Is(err, os.ErrExist) {
		t.Errorf("a second start gave %v", err)
	}
	p, err := n.Recover("c")
	must(t, err)
	n.expect(p, 3, "")
}

// scatter leaves four processes that try to get away, and their pids.
const scatter = `stay='echo $$ >>pids; exec sleep 100'
setsid sh -c "$stay" &
(setsid sh -c "trap '' TERM; $stay" &)
(set -m; sh -c "$stay" &)
sh -c 'echo $$ >>pids; kill -STOP $$' &
until [ "$(cat pids 2>/dev/null | wc -l)" = 4 ]; do sleep 0.02; done
`

func TestNothingOutlivesTheContainer(t *testing.T) {
	for name, c := range map[string]struct {
		keys   []string
		script string
		want   executor.Result
	}{
		"own end":          {noCgroups, "exit 2", executor.Result{Code: 2}},
		"own end, cgroups": {nil, "exit 2", executor.Result{Code: 2}},
		"stop":             {noCgroups, untilGo, executor.Result{Code: 143, Stopped: true}},
		"stop, cgroups":    {nil, untilGo, executor.Result{Code: 143, Stopped: true}},
		"deaf to TERM":     {noCgroups, "trap '' TERM; " + untilGo, executor.Result{Code: 137, Stopped: true}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, c.keys...)
			p := n.shell(scatter + c.script)
			if c.want.Stopped {
				n.awaitUp()
				p.Stop()
			}
			if got := n.wait(p); got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
			for _, pid := range strings.Fields(n.read("pids")) {
				if alive(pid) {
					t.Errorf("process %s is left", pid)
				}
			}
		})
	}
}

func TestStopLetsTheWholeTreeCleanUp(t *testing.T) {
	n := newNode(t, "sleep-delay-before-sigkill.ms=600000")
	p := n.shell(`setsid sh -c 'trap "sleep 0.1; echo saved >state; exit" TERM; ` + untilGo + `' & wait`)
	n.awaitUp()
	p.Stop()
	if got := n.wait(p); !got.Stopped || n.read("state") != "saved\n" {
		t.Errorf("ended with %+v and the state %q", got, n.read("state"))
	}
}

func TestManyAtOnceAndStopsAtOnce(t *testing.T) {
	n := newNode(t)
	base := n.spec()
	var all sync.WaitGroup
	for worker := range 3 {
		all.Go(func() {
			for i := range 12 {
				spec, stop := base, i%4 == 0
				spec.ID, spec.Args = fmt.Sprint("c", worker, "_", i), []string{"sh", "-c", fmt.Sprint("exit ", i)}
				if stop {
					spec.Args = []string{"sleep", "100"}
				}
				p, err := n.Start(spec)
				if err != nil {
					t.Error(err)
					return
				}
				if stop {
					p.Stop()
				}
				if got := p.Result(); got.Stopped != stop || !stop && got.Code != i || n.Forget(spec.ID) != nil {
					t.Errorf("%s ended with %+v", spec.ID, got)
				}
			}
		})
	}
	all.Wait()
	if left, _ := filepath.Glob(n.dir + "/state/c*"); len(left) > 0 {
		t.Errorf("left: %q", left)
	}
}

func TestAnotherUserCannotTouchItsRecord(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	n := newNode(t)
	must(t, errors.Join(os.Chmod(filepath.Dir(n.dir), 0o755), os.Chmod(n.dir, 0o755)))
	spec := n.spec("sh", "-c", `id -u; id -G; exec 2>/dev/null
		for f in ../state/c.json /proc/$PPID/fd/4; do echo '{"end":{}}' >>$f && echo wrote $f; done
		kill -9 $PPID && echo killed; exit 6`)
	spec.User = &account.Account{UID: 54321, GID: 54322, Groups: []uint32{54323}}
	n.expect(n.launch(spec), 6, "")
	if got := n.read("out"); got != "54321\n54322 54323\n" {
		t.Errorf("got %q", got)
	}
}

func TestAMissingCommandShowsOnlyWhatItsUserMayList(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	for mode, want := range map[os.FileMode]string{0o755: "bin holds only secret", 0o711: "bin has no tool"} {
		t.Run(mode.String(), func(t *testing.T) {
			n := newNode(t)
			bin := filepath.Join(n.work, "bin")
			must(t, errors.Join(os.Chmod(filepath.Dir(n.dir), 0o755), os.Chmod(n.dir, 0o755), os.MkdirAll(bin+"/secret", 0o755), os.Chmod(bin, mode)))
			spec := n.spec("bin/tool")
			spec.User = &account.Account{UID: 54321, GID: 54322}
			n.expect(n.launch(spec), 127, want)
		})
	}
}

func TestOutlivesTheAgent(t *testing.T) {
	for _, when := range []string{"ends meanwhile", "ends afterwards", "is stopped"} {
		t.Run(when, func(t *testing.T) {
			n := newNode(t)
			agent := exec.Command(os.Args[0], "sh", "-c", "exec >out; echo $PPID >parent; "+untilGo+"exit 42")
			agent.Env = append(os.Environ(), "AGENT_DIR="+n.dir)
			agent.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			out, err := agent.StdoutPipe()
			must(t, errors.Join(err, agent.Start()))
			line, _ := bufio.NewReader(out).ReadString('\n')
			must(t, syscall.Kill(-agent.Process.Pid, syscall.SIGKILL))
			_ = agent.Wait()
			if line != "<nil>\n" {
				t.Fatal(line)
			}
			n.awaitUp()
			if when == "ends meanwhile" {
				n.proceed()
				n.until("the supervisor's end", func() bool { return !alive(strings.TrimSpace(n.read("parent"))) })
			}
			n.reopen()
			p, err := n.Recover("c")
			must(t, err)
			if when == "is stopped" {
				p.Stop()
				n.expect(p, 143, "")
				return
			}
			n.proceed()
			n.expect(p, 42, "")
		})
	}
}

func TestKilledSupervisor(t *testing.T) {
	for name, keys := range map[string][]string{"cgroups": nil, "none": noCgroups} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, keys...)
			script := `setsid sleep 100 & echo $$ $! >>pids; until grep -q '"pid"' ../state/c.json; do sleep 0.02; done; kill -9 $PPID; wait`
			if len(n.cgroups.parents) > 0 {
				script = scatter + script
			}
			n.expect(n.shell(script), api.ExitLost, "supervisor was killed")
			for _, pid := range strings.Fields(n.read("pids")) {
				n.until("the end of process "+pid, func() bool { return !alive(pid) })
			}
		})
	}
}

func TestRecoverWithoutASupervisor(t *testing.T) {
	n := newNode(t)
	p, err := n.Recover("unknown")
	must(t, err)
	n.expect(p, api.ExitLost, "rebooted") // nothing says that this boot made the directory

	// A bystander has the pid that the records name.
	bystander := n.shell(untilGo + "exit 5")
	var now supervisor.Record
	n.until("its pid", func() bool { now, _ = n.readRecord("c"); return now.PID != 0 })
	n.reopen()
	recovered := func(r supervisor.Record) (executor.Process, error) {
		f, err := os.Create(n.recordPath("old"))
		must(t, errors.Join(err, r.Append(f), f.Close()))
		return n.Recover("old")
	}
	p, err = recovered(supervisor.Record{BootID: n.bootID, Starting: true, PID: now.PID, StartTime: now.StartTime - 1})
	must(t, err)
	n.expect(p, api.ExitLost, "supervisor was killed")
	for _, starting := range []bool{true, false} {
		p, err = recovered(supervisor.Record{BootID: "earlier", Cgroups: now.Cgroups, Starting: starting, PID: now.PID, StartTime: now.StartTime})
		must(t, err)
		n.expect(p, api.ExitLost, "rebooted")
	}
	if _, err := recovered(supervisor.Record{BootID: n.bootID}); !errors.Is(err, executor.ErrNotStarted) {
		t.Errorf("a record without a start gave %v", err)
	}
	if _, err := n.Recover("unknown"); !errors.Is(err, executor.ErrNotStarted) {
		t.Errorf("no record gave %v", err)
	}
	if _, err := recovered(supervisor.Record{Version: 2}); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a newer record gave %v", err)
	}
	n.proceed()
	n.expect(bystander, 5, "")
}

func TestVersion1Record(t *testing.T) {
	n := newNode(t)
	golden, err := os.ReadFile("testdata/record-v1.json")
	must(t, errors.Join(err, os.WriteFile(n.recordPath("c"), golden, 0o600)))
	p, err := n.Recover("c")
	must(t, err)
	n.expect(p, api.ExitPhysicalMemory, "beyond physical")
	r, _ := n.readRecord("c")
	if r.Version != 1 || r.BootID == "" || len(r.Cgroups.Dirs) != 1 || !r.Cgroups.Unified || !r.Cgroups.OwnParent || !r.Starting || r.PID != 4242 || r.StartTime != 99 {
		t.Errorf("read %+v", r)
	}
}

// FuzzTornRecord cuts a record anywhere and appends anything: an end is whole or absent.
func FuzzTornRecord(f *testing.F) {
	golden, err := os.ReadFile("testdata/record-v1.json")
	must(f, err)
	for cut := 0; cut < len(golden); cut += 41 {
		f.Add(uint(cut), []byte("\x00\x00"))
	}
	f.Fuzz(func(t *testing.T, cut uint, junk []byte) {
		torn := golden[:cut%uint(len(golden))]
		if r, err := supervisor.ParseRecord(torn); err != nil || r.End != nil && r.End.Cause != supervisor.PhysicalMemory {
			t.Errorf("%q gave %+v, %v", torn, r, err)
		}
		_, _ = supervisor.ParseRecord(append([]byte(string(torn)), junk...))
	})
}
