package docker

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/dockerd"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// suite is what the cases share.
type suite struct {
	*app
	// readOnly and readWrite are the folders that the node allows.
	readOnly, readWrite string
}

func TestDocker(t *testing.T) {
	r, engine := startEngine(t, "--live-restore")
	rig.Check(t, engine.Load(dockerd.Image{Name: entryImage, Groups: "root:x:0:\n7:x:7:\n", Config: container.Config{
		Entrypoint: []string{"sh", "-c", `echo "$PWD $HOME [$1] [$2]"; eval "$THEN"`, "sh"},
		WorkingDir: "/lib", Env: []string{"HOME=/images"}, StopSignal: "SIGUSR1",
	}}))
	rig.Check(t, engine.Load(dockerd.Image{Name: oddGroupImage, Groups: "root:x:0:\n65534:x:6:\n"}))
	s := &suite{readOnly: filepath.Dir(r.File("f", []byte("allowed\n"))), readWrite: r.Dir()}
	rig.Check(t, os.Chmod(s.readWrite, 0o777))
	c := startCluster(r, engine, "yarnfs.executor.docker.allowed.ro-mounts="+s.readOnly, "yarnfs.executor.docker.allowed.rw-mounts="+s.readWrite,
		runtimeKey+"docker.default-ro-mounts="+s.readOnly+":/default", runtimeKey+"docker.stop.grace-period=2")
	s.app = c.newApp(t, "nobody")

	t.Run("side by side", func(t *testing.T) {
		for name, run := range map[string]func(*testing.T){
			"user and limits": s.userAndLimits, "environment": s.environment, "entry point": s.entryPoint, "output": s.output,
			"exit codes": s.exitCodes, "memory": s.memory, "stop": s.stop, "resources": s.resources, "mounts": s.mounts,
			"pull": s.pull, "refusals": s.refusals, "submit": s.submit, "dev": s.dev, "no engine": s.noEngine, "older node": s.olderNode,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				run(t)
			})
		}
	})
	t.Run("lost files", s.lostFiles)
	t.Run("crashed agent", s.crashedAgent)
	t.Run("crashed engine", s.crashedEngine)
	t.Run("many jars", s.manyJars)
}

func (s *suite) userAndLimits(t *testing.T) {
	k := s.start(t, script(`id -u; id -G; hostname; grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status
		echo "$PWD"; touch "$LOG_DIRS/own" "$LOCAL_DIRS/own"; gate`, dockerEnv+"CONTAINER_NETWORK=none")).atGate()
	found, err := s.engine.ContainerInspect(t.Context(), string(k.ID), client.ContainerInspectOptions{})
	rig.Check(t, err)
	if host := found.Container.HostConfig; host.Memory != 64<<20 || host.CPUShares != 1024 || host.Privileged || host.PidMode != "" || host.NetworkMode != "none" {
		t.Errorf("the engine has %+v", host)
	}
	k.pass()
	wantText(t, k.wantEnd(0), "65534", "65534", strings.NewReplacer("container", "ctr", "_", "-").Replace(string(k.ID)),
		"CapEff:\t0000000000000000", "CapBnd:\t00000000a80425fb", "NoNewPrivs:\t1", k.path(""))
	if k.inEngine() {
		t.Error("the container has outlived its end")
	}
}

func (s *suite) environment(t *testing.T) {
	const show = `echo "$PATH $LANG $TZ $HOME $USER ${CLASSPATH##*/a.jar} $OWN"`
	jar := api.LocalResource{Resource: resource.Resource{URL: "file://" + s.For(t).File("a.jar", []byte("jar")), Type: resource.File, ClassPath: true}}
	words := s.start(t, script(show, "OWN=$LANG", "USER=other"), jar)
	shell := s.start(t, inImage(api.Launch{Shell: show + " >'<LOG_DIR>/stdout'"}, "OWN=$LANG", "PATH=$PATH:/own"), jar)
	wantText(t, words.wantEnd(0), "/bin:/images images nodes /home/ nobody :/images.jar $LANG")
	wantText(t, shell.wantEnd(0), "/bin:/images:/own images nodes /home/ nobody :/images.jar images")
}

func (s *suite) entryPoint(t *testing.T) {
	asBuilt := s.start(t, inImage(api.Launch{Shell: "a b,c"}, api.ImageEnv+"="+entryImage, dockerEnv+"RUN_OVERRIDE_DISABLE=true"))
	k := s.start(t, inImage(api.Launch{Command: []string{"$x", "y,z"}}, api.ImageEnv+"="+entryImage,
		"THEN="+gate+`trap 'echo its signal; exit' USR1; gate`)).atGate()
	k.stop()
	wantText(t, k.wantEnd(api.ExitKilledByMaster), k.path("")+" /home/ [$x] [y,z]", "its signal")
	wantText(t, asBuilt.wantEnd(0), "/lib /images [a b] [c]")
}

func (s *suite) output(t *testing.T) {
	noise := make([]byte, 3<<20)
	_, _ = rand.Read(noise)
	file := api.LocalResource{Resource: resource.Resource{URL: "file://" + s.For(t).File("noise", noise), Type: resource.File}}
	k := s.start(t, script(`printf early >&2; gate; cat noise; printf ' late' >&2; exit 3`), file).atGate()
	rig.Eventually(t, "the output of a running container", func() bool { return k.log("stderr") == "early" })
	k.pass()
	if got := k.wantEnd(3, "exit code 3", "early late"); got != string(noise) {
		t.Errorf("its %d bytes of output are not the %d that it wrote", len(got), len(noise))
	}
}

func (s *suite) exitCodes(t *testing.T) {
	missing := s.start(t, inImage(api.Launch{Command: []string{"nothing"}}))
	noProgram := s.start(t, inImage(api.Launch{Command: []string{"/default/f"}}))
	killed := s.start(t, script(`kill -KILL $$`))
	missing.wantEnd(127, "nothing", "No such file")
	noProgram.wantEnd(126, "/default/f", "Permission denied")
	killed.wantEnd(137)
}

func (s *suite) memory(t *testing.T) {
	whole, part := s.start(t, script("gate; exec "+hog)), s.start(t, script(hog+"; gate"))
	// Nothing tells why a container was killed whose cgroup is gone before the engine has begun to watch it.
	whole.watched().atGate().pass()
	whole.wantEnd(api.ExitPhysicalMemory, "physical memory", "64 MB")
	part.wantEnd(api.ExitPhysicalMemory, "physical memory", "64 MB")
}

func (s *suite) stop(t *testing.T) {
	k := s.start(t, script(`trap '' TERM; (trap 'echo child; exit' TERM; gate); sleep 600`)).atGate()
	k.stop()
	wantText(t, k.wantEnd(api.ExitKilledByMaster), "child")
	if k.inEngine() {
		t.Error("the container has outlived its stop")
	}
}

func (s *suite) resources(t *testing.T) {
	r := s.For(t).Rig
	other := s.newApp(t, "www-data").start(t, script("gate"), archive(r, "theirs", resource.Public)).atGate()
	sibling := s.start(t, script("gate"), archive(r, "siblings", resource.Private)).atGate()

	l := script(`cat public/f private/f whole/f /own/f; echo changed >private/new; touch public/new 2>&1; gate
		cat added/f more/f; touch added/new; find "$1" "$2" -name f -o -name stdout | wc -l; ls "$2"; ls "$1/usercache"`, dockerEnv+"MOUNTS=private:/own")
	l.Command, l.Fill = append(l.Command, "sh", s.node.LocalDir, s.node.LogDir), resource.FillNone
	k := s.start(t, l, archive(r, "public", resource.Public), archive(r, "private", resource.Private), archive(r, "whole", resource.Application)).atGate()
	wantText(t, read(k.path("private/new")), "changed")
	_, err := k.node.Localize(t.Context(), k.ID, []api.LocalResource{archive(r, "added", resource.Private), archive(r, "more", resource.Public)})
	rig.Check(t, err)
	k.pass()
	wantText(t, k.wantEnd(0), "public", "private", "whole", "private", "touch: public/new: Read-only file system", "added", "more",
		"6", string(s.id), "nobody")
	for _, k := range []*task{other, sibling} {
		k.pass()
		k.wantEnd(0)
	}
}

func (s *suite) mounts(t *testing.T) {
	below := filepath.Join(s.readWrite, "below")
	rig.Check(t, os.Mkdir(below, 0o755))
	rig.Check(t, os.Chown(below, rig.Nobody, rig.Nobody))
	k := s.start(t, script(`cat /default/f /file; echo written >/rw/new; touch /ro/new /scratch/new 2>&1; stat -fc %T /scratch`,
		dockerEnv+"MOUNTS="+below+":/rw, "+below+":/ro:ro,"+s.readOnly+"/f:/file:ro", dockerEnv+"TMPFS_MOUNTS=/scratch"))
	wantText(t, k.wantEnd(0), "allowed", "allowed", "touch: /ro/new: Read-only file system", "tmpfs")
	wantText(t, read(filepath.Join(below, "new")), "written")
}

func (s *suite) refusals(t *testing.T) {
	outside := s.For(t).Dir()
	rig.Check(t, os.Symlink(outside, filepath.Join(s.readWrite, "link")))
	for pair, cause := range map[string]string{
		dockerEnv + "MOUNTS=" + s.readWrite + "/link:/x": "which is \"" + outside,
		dockerEnv + "RUN_PRIVILEGED_CONTAINER=true":      "no privileged container",
		api.ImageEnv + "=" + oddGroupImage:               "a group named 65534",
	} {
		s.start(t, script("true", pair)).wantEnd(api.ExitInvalid, cause)
	}
}

func (s *suite) submit(t *testing.T) {
	c := s.For(t)
	out := c.As("www-data", "submit", "--image", image, "--memory", "64", "--visibility", "public", "--archives", archive(c.Rig, "env", "").URL+"#env",
		"--", "sh", "-c", `id -u; cat env/f; echo "$LANG"`).Output()
	wantText(t, out, "33", "env", "images")
	c.As("www-data", "submit", "--image", "", "--", "true").Run().Want(2, "--image is empty")
	c.Yarnfs("doctor", "-D", allowDocker).Diagnose().Has("docker", "ok", s.engine.Host)
}

// manyJars has more than fit in one variable.
func (s *suite) manyJars(t *testing.T) {
	soak.Only(t) // it ships a thousand jars
	c := s.For(t)
	dir := c.Dir()
	for i := range 1000 {
		rig.Check(t, os.WriteFile(fmt.Sprintf("%s/library-%d.jar", dir, i), fmt.Appendln(nil, i), 0o644))
	}
	for _, runtime := range []string{"--env=" + api.RuntimeEnv + "=default", "--image=" + image} {
		out := c.As("www-data", "submit", runtime, "--memory", "64", "--visibility", "public", "--libjars", dir+"/*",
			"--", "sh", "-c", `[ "${CLASSPATH%%:*}" = "$PWD/*" ] && cat *.jar | sort -u | wc -l`).Output()
		wantText(t, out, "1000")
	}
}

// dev is an ordinary user's, who may use the engine. On its node all runs in Docker, but for the built-in master.
func (s *suite) dev(t *testing.T) {
	r := rig.NewRootless(t)
	r.Env = append(r.Env, "DOCKER_HOST="+s.engine.Host)
	rig.Check(t, s.engine.Admit(rig.Nobody))
	rm := r.Dev(1, "-D", runtimeKey+"allowed-runtimes=docker", "-D", runtimeKey+"type=docker", "-D", runtimeKey+"docker.image-name="+image)
	out := r.Yarnfs("submit", "--rm", rm.URL, "--archives", archive(r, "env", "").URL+"#env", "--", "sh", "-c", `id -u; cat env/f; echo "$LANG"`).Output()
	wantText(t, out, "65534", "env", "images")
}

func (s *suite) noEngine(t *testing.T) {
	r := rig.New(t)
	missing := filepath.Join(r.Dir(), "docker.sock")
	r.Env = append(r.Env, "DOCKER_HOST=unix://"+missing)
	r.Yarnfs("submit", "--rm", r.Dev(1, "-D", allowDocker).URL, "--image", image, "--", "true").Run().Want(1, missing, "does not answer")
	r.Yarnfs("doctor", "-D", allowDocker).Diagnose().Has("docker", "failed", missing)
}

// olderNode runs the last release's agent, which knows nothing of images.
func (s *suite) olderNode(t *testing.T) {
	soak.Only(t) // it builds the last release
	r := rig.New(t)
	older := r.Command(rig.ReleasedBinary(t, "bb5cd59"), "dev", "--dir", r.Dir(), "--nodes", "1", "--listen", "127.0.0.1:0").Start()
	defer func() {
		older.Signal(syscall.SIGTERM)
		older.Wait()
	}()
	older.Await(api.RMEnv + "=")
	_, url, _ := strings.Cut(older.Stdout(), api.RMEnv+"=")
	url = strings.TrimSpace(url)
	r.Yarnfs("submit", "--rm", url, "--image", image, "--", "true").Run().Want(1, "upgrade the node")

	rm, err := api.NewClient(url, "")
	rig.Check(t, err)
	rm.User = "root"
	nodes, err := rm.Nodes(t.Context())
	rig.Check(t, err)
	if _, err := rm.Node(nodes[0].URL).Start(t.Context(), api.Container{}, script("true")); !strings.Contains(fmt.Sprint(err), "too old") {
		t.Errorf("a start there gives %v", err)
	}
}
