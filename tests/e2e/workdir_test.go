package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	fusefs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// readOn reads through the link for each line of input, and in a child that has inherited nothing.
const readOn = `echo ready; while read -r _; do env -i cat "$PWD/x/small"; done`

// task is a run in a kept directory, which reads when it is told to.
type task struct {
	*rig.Process
	reads int
}

func startTask(run *rig.Command) *task { return &task{Process: run.Script(readOn).Start()} }

func (k *task) wantRead(text string) {
	k.reads++
	k.Send("\n")
	k.Await("ready\n" + strings.Repeat(text, k.reads))
}

func contents(r *rig.Rig, dir string) string {
	return r.Bash(`find . -mindepth 1 | sort`).In(dir).Output()
}

// onAnotherNode prepares a yarnfs with a /tmp of its own, in which only the test's folders are the same.
func onAnotherNode(t *testing.T, r *rig.Rig, args ...string) *rig.Command {
	const script = `tmp=$1; shift
		for dir in "$1" "$(dirname "$2")"; do mkdir -p "$tmp/${dir#/tmp/}"; mount --bind "$dir" "$tmp/${dir#/tmp/}"; done
		mount --rbind "$tmp" /tmp; shift; exec "$@"`
	return r.Command("unshare", "--mount", "--propagation", "private", "sh", "-ec", script, "sh", r.Dir(), r.Root, rig.Binary(t)).Args(args...)
}

func TestWorkDirKeepsAllButTheLinks(t *testing.T) {
	asEachUser(t, func(t *testing.T, r *rig.Rig) {
		archive, dir := packed(r, "a.zip", twoFiles), filepath.Join(r.Dir(), "new", "work")
		output := r.Yarnfs("run", "--workdir", dir, "--archives", archive+"#x,"+archive+"#empty/deep/y,"+archive+"#used/z,"+archive+"#replaced").
			Args("--libjars", r.File("a.jar", nil)).
			Script(`pwd; echo "$CLASSPATH"; cat x/small empty/deep/y/small >used/result; rm replaced; ln -s used replaced`).Output()
		wantLines(t, output, dir+" "+dir+"/a.jar")
		wantLines(t, contents(r, dir), "./replaced ./used ./used/result")
		equal(t, "the result", string(read(t, dir+"/used/result")), "hello\nhello\n")

		for _, name := range []string{"used", "used/result", "replaced"} {
			r.Yarnfs("run", "--workdir", dir, "--archives", archive+"#first,"+archive+"#"+name, "true").Run().Want(exitFailed, dir+"/"+name, "another #name")
		}
		wantLines(t, r.Yarnfs("run", "--workdir", ".", "--files", "result", "cat", "result").In(dir+"/used").Output(), "hello hello")
		wantLines(t, contents(r, dir), "./replaced ./used ./used/result")
		r.Yarnfs("run", "--workdir", archive, "true").Run().Want(exitFailed, "--workdir", "not a directory")
		r.Yarnfs("run", "--workdir", "", "true").Run().Want(exitUsage, "--workdir")
	})
}

func TestWorkDirIsSharedByNodes(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	archive, dir := packed(r, "a.zip", twoFiles), r.Dir()
	flags := []string{"run", "--workdir", dir, "--archives", archive + "#x", "--local-dirs"}
	here := r.Dir()
	var tasks []*task
	for range 2 {
		tasks = append(tasks, startTask(r.Yarnfs(flags...).Args(here)), startTask(onAnotherNode(t, r, flags...).Args(r.Dir())))
	}
	for len(tasks) > 0 {
		for _, k := range tasks {
			k.wantRead("hello\n")
		}
		tasks[0].Finish().Want(0)
		tasks = tasks[1:]
	}
	equal(t, "what is left", contents(r, dir), "")
	wantNothingLeft(t, r)
}

// The second task has the first's layer, whose lease ends while a path into it is in use.
func TestWorkDirOnAStandingMount(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m, archive, dir := r.Mount(rig.MountOptions{}), packed(r, "a.zip", twoFiles), r.Dir()
	rig.Check(t, os.Chown(dir, rig.Nobody, rig.Nobody))
	run := func() *rig.Command {
		return m.Run("--workdir", dir, "--visibility", "private", "--archives", archive+"#x").As(rig.Nobody)
	}
	first := run().Hold()
	first.Bash(`chmod u+w x/small; echo changed >x/small`).Output()
	second := run().Script(`cd -P x; echo ready; read -r _; cat "$PWD/small"`).Start()
	second.Await("ready")
	first.Finish().Want(0)
	second.Send("\n")
	wantLines(t, second.Finish().Want(0).Stdout, "ready changed")
	wantLines(t, run().Args("cat", "x/small").Output(), "hello")
	equal(t, "what is left", contents(r, dir), "")
}

func TestRunsOnOneNodeThatCannotShareTheirLinks(t *testing.T) {
	asEachUser(t, func(t *testing.T, r *rig.Rig) {
		archive, dir := packed(r, "a.zip", twoFiles), r.Dir()
		other := packed(r, "b.zip", `echo other >small`)
		run := func(flags ...string) *task {
			k := startTask(r.Yarnfs("run", "--workdir", dir).Args(flags...))
			k.Await("ready")
			return k
		}
		first := run("--archives", archive+"#x")
		otherMount := run("--archives", archive+"#x", "--local-dirs", r.Dir())
		otherSource := run("--archives", other+"#x")
		wantLines(t, r.Yarnfs("run", "--workdir", dir, "--archives", archive+"#x", "--writable", "--visibility", "private").
			Script(`chmod u+w x/small; echo mine >x/small; cat x/small`).Output(), "mine")
		first.wantRead("hello\n")
		first.Finish().Want(0)
		otherSource.wantRead("other\n")
		otherSource.Finish().Want(0)
		otherMount.wantRead("hello\n")
		otherMount.Finish().Want(0)
		equal(t, "what is left", contents(r, dir), "")
	})
}

func TestNextRunClearsUpAfterAKilledOne(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m, archive, dir := r.Mount(rig.MountOptions{}), packed(r, "a.zip", twoFiles), filepath.Join(r.Dir(), "yarnfs-run-mine")
	killed := m.Run("--workdir", dir, "--archives", packed(r, "old.zip", `echo old >small`)+"#x,"+archive+"#sub/y").Hold()
	killed.Bash(`touch result`).Output()
	target, err := os.Readlink(killed.Path("x"))
	rig.Check(t, err)
	rig.Check(t, syscall.Kill(-killed.PID, syscall.SIGKILL))
	shell := r.Command("cat").In(dir).Start()
	rig.Eventually(t, "the lease to end, though a shell is in the directory", func() bool { return m.Stats().Leases == 0 })
	shell.Finish()

	wantLines(t, m.Run("--workdir", dir, "--archives", archive+"#x").Script(`cat x/small; ls`).Output(), "hello result x")
	wantLines(t, contents(r, dir), "./result")
	_, err = os.Lstat(filepath.Dir(target))
	equal(t, "the relay is gone", os.IsNotExist(err), true)
}

// The job that closes its descriptors is known only on its own node.
func TestJobKeepsItsLinksWhenItsRunIsKilled(t *testing.T) {
	const closeAll = `for fd in $(ls /proc/$$/fd); do [ "$fd" -le 2 ] || eval "exec $fd>&-"; done; `
	for name, start := range map[string]string{"inherits": "", "closes": closeAll} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			m, dir := r.Mount(rig.MountOptions{}), r.Dir()
			first, second := packed(r, "a.zip", twoFiles)+"#x", packed(r, "b.zip", `echo other >small`)+"#x"
			killed := m.Run("--workdir", dir, "--archives", first, "bash", "-c", start+`echo "ready $$"; exec sleep 600`).Start()
			killed.Await("\n")
			var survivor int
			_, err := fmt.Sscanf(killed.Stdout(), "ready %d", &survivor)
			rig.Check(t, err)
			killed.Signal(syscall.SIGKILL)
			rig.Eventually(t, "the run to end", func() bool { return rig.Ended(killed.PID) })

			wantLines(t, m.Run("--workdir", dir, "--archives", second, "cat", "x/small").Output(), "other")
			if start == "" {
				onAnotherNode(t, r, "run", "--socket", m.Socket, "--workdir", dir, "--archives", second, "true").Run().Want(0)
			}
			equal(t, "what the job reads", string(read(t, dir+"/x/small")), "hello\n")

			rig.Check(t, syscall.Kill(survivor, syscall.SIGKILL))
			rig.Eventually(t, "the job to end", func() bool { return rig.Ended(survivor) })
			m.Run("--workdir", dir, "--archives", second, "true").Run().Want(0)
			equal(t, "what is left", contents(r, dir), "")
		})
	}
}

func TestWorkDirTrustsNoFolderOfAnotherUser(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m, archive, dir := r.Mount(rig.MountOptions{}), packed(r, "a.zip", twoFiles), r.Dir()
	run := func() *rig.Command { return m.Run("--workdir", dir, "--archives", archive+"#x") }

	relay := filepath.Dir(run().Args("readlink", "x").Output())
	rig.Check(t, os.Mkdir(relay, 0o755))
	t.Cleanup(func() { _ = os.Remove(relay) })
	rig.Check(t, os.Chown(relay, rig.Nobody, rig.Nobody))
	wantLines(t, run().Args("cat", "x/small").Output(), "hello")

	records := dir + "/.yarnfs-links-0"
	for owner, mode := range map[int]os.FileMode{rig.Nobody: 0o700, 0: 0o777} {
		rig.Check(t, errors.Join(os.MkdirAll(records, 0o700), os.Chown(records, owner, owner), os.Chmod(records, mode)))
		run().Args("true").Run().Want(exitFailed, records, "belongs to uid 0")
		wantLines(t, contents(r, dir), "./.yarnfs-links-0")
	}
}

func TestSignalEndsTheWaitForAWorkDir(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m, dir := r.Mount(rig.MountOptions{}), r.Dir()
	rig.Check(t, os.Mkdir(dir+"/.yarnfs-links-0", 0o700))
	lock, err := os.Create(dir + "/.yarnfs-links-0/lock")
	rig.Check(t, err)
	defer lock.Close()
	rig.Check(t, unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	waiting := m.Run("--workdir", dir, "--files", r.File("a", nil), "true").Start()
	rig.Eventually(t, "the run to open the lock", func() bool {
		return strings.Contains(r.Bash(`ls -l "/proc/$1/fd" || true`, fmt.Sprint(waiting.PID)).Output(), lock.Name())
	})
	waiting.Signal(syscall.SIGTERM)
	waiting.Wait().Want(128 + int(syscall.SIGTERM))
}

func TestTasksShareResourcesOfApplicationVisibility(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Mount(rig.MountOptions{})
	flags := []string{"--workdir", r.Dir(), "--visibility", "application", "--archives", packed(r, "a.zip", twoFiles) + "#x"}
	first, second := m.Run(flags...).Hold(), m.Run(flags...).Hold()
	equal(t, "the copies", len(m.List()), 1)
	first.Finish().Want(0)
	second.Finish().Want(0)
}

// Short runs keep making and removing the links under each other.
func TestRunsComeAndGoInOneWorkDir(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m, dir, rounds := r.Mount(rig.MountOptions{}), r.Dir(), 4
	if soak.On() {
		rounds = 200
	}
	const script = `for _ in $(seq "$1"); do yarnfs run --workdir "$2" --archives "$3#lib/x" cat lib/x/small; done`
	archive := packed(r, "a.zip", twoFiles)
	var loops []*rig.Process
	for range 3 {
		loops = append(loops, r.Bash(script, fmt.Sprint(rounds), dir, archive).Env("YARNFS_SOCKET="+m.Socket).Start())
	}
	for _, loop := range loops {
		result := loop.Finish().Want(0)
		equal(t, "the output", result.Stdout+result.Stderr, strings.Repeat("hello\n", rounds))
	}
	equal(t, "what is left", contents(r, dir), "")
}

// sharedDir returns a file system that calls itself one of a network's.
func sharedDir(t *testing.T, r *rig.Rig) string {
	dir := r.Dir()
	root, err := fusefs.NewLoopbackRoot(r.Dir())
	rig.Check(t, err)
	server, err := fusefs.Mount(dir, root, &fusefs.Options{MountOptions: fuse.MountOptions{Name: "glusterfs", DirectMountStrict: true}})
	rig.Check(t, err)
	t.Cleanup(func() {
		r.Unmount(dir)
		server.Wait()
	})
	return dir
}

func TestCacheIsNotSharedByNodes(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	archive, home, tmp := packed(r, "a.zip", twoFiles), sharedDir(t, r), r.Dir()
	where := []string{"--archives", archive + "#x", "readlink", "x"}
	rig.Mentions(t, r.Yarnfs("run", "-D", rig.AnyDiskWillDo).Args(where...).Env("HOME="+home, "TMPDIR="+tmp).Output(), tmp+"/yarnfs-cache-0/yarnfs/")
	rig.Mentions(t, r.Yarnfs("cache", "ls", "--local-dirs", home+"/.cache").Env("HOME="+home, "TMPDIR="+tmp).Output(), archive)
	equal(t, "the home", contents(r, home), "")
	host, err := os.Hostname()
	rig.Check(t, err)
	rig.Mentions(t, r.Yarnfs("run", "--local-dirs", home).Args(where...).Output(), home+"/yarnfs-node-"+host+"/yarnfs/")
}

func TestCacheLeavesRoomAmongTemporaryFiles(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	tmp := r.Dir()
	rig.Check(t, unix.Mount("tmpfs", tmp, "tmpfs", 0, "size=64m"))
	t.Cleanup(func() { r.Unmount(tmp) })
	r.Bash(`fallocate -l 59M "$1/others"`, tmp).Output()
	file := r.File("a", []byte("hello"))
	r.Yarnfs("run", "--files", file, "true").Env("HOME=", "TMPDIR="+tmp).Run().Want(exitFailed, "is full")
	r.Yarnfs("run", "--files", file, "--local-dirs", tmp, "true").Run().Want(0)
}

func TestOnlyAFewFreeStepsKeepTheirCaches(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	file := r.File("a", []byte("hello"))
	r.Yarnfs("cache", "warm", "--local-dirs", r.Home+"/.cache", "--files", r.File("warmed", nil)).Env("SLURM_JOB_ID=9").Output()
	var steps []*rig.Job
	for job := range 5 {
		steps = append(steps, r.Yarnfs("run", "--files", file).Env(fmt.Sprint("SLURM_JOB_ID=", job)).Hold())
	}
	rig.Mentions(t, r.Yarnfs("cache", "ls", "--local-dirs", r.Home+"/.cache").Env("SLURM_JOB_ID=0").Output(), "warmed", file)
	caches := r.Bash(`dirname */yarnfs/filecache | cut -d/ -f1`).In(r.Home + "/.cache/yarnfs-steps")
	for _, step := range steps[:4] {
		step.Finish().Want(0)
	}
	wantLines(t, caches.Output(), "0 1 2 4")
	steps[4].Finish().Want(0)
	wantLines(t, caches.Output(), "0 1 2")
	wantLines(t, r.Yarnfs("run", "--files", file, "--local-dirs", r.Home+"/.cache/yarnfs-steps/4", "cat", "a").Output(), "hello")
}

func TestEachSlurmStepHasAMountOfItsOwn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	archive := packed(r, "a.zip", twoFiles)
	start := func(job, folder string) *rig.Job {
		task := r.Yarnfs("run", "--archives", archive+"#x").Env("SLURM_JOB_ID="+job, "SLURM_STEP_ID=0").Hold()
		rig.Mentions(t, task.Bash(`readlink x`).Output(), "/yarnfs-steps/"+folder+"/yarnfs/")
		return task
	}
	first, second := start("1", "0"), start("2", "1")
	first.Finish().Want(0)
	for _, task := range []*rig.Job{start("2", "1"), start("3", "0"), second} {
		task.Finish().Want(0)
	}
	wantNothingLeft(t, r)
}
