package plugin

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/pytools"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// job is one application, whose containers run one after another on one node.
type job struct {
	name      string
	resources []hadooptest.YarnResource
	// fresh, if set, uploads the resources anew for each run.
	fresh      func(*cluster) []hadooptest.YarnResource
	containers []string
	// want is a part of what they print under YARN, so that two like failures do not pass.
	want []string
	// meanwhile, if set, runs while the first container pauses.
	meanwhile func(k *container, lazy bool)
	// handedBack says that the plug-in must leave the resources to YARN.
	handedBack bool
}

const wheel = "greeting-1.0-py3-none-any.whl"

// testSameOutcomes runs each job with YARN's own downloads, and then with the plug-in and a mount that
// has its default settings.
func testSameOutcomes(c *cluster) {
	m := c.Mounts[0]
	restart := func(define []string) {
		m.Stop()
		m.Define = define
		m.Start()
		c.awaitMountUp(1, 1)
	}
	usual := m.Define
	restart(usual[:1]) // the service user
	c.later(func() { restart(usual) })

	jobs := shellJobs(c)
	if soak.On() { // their environment takes minutes to build
		jobs = append(jobs, pythonJobs(c)...)
	}
	for _, j := range jobs {
		c.run(j.name, func(c *cluster) {
			underYARN := j.outcome(c, false)
			rig.Mentions(c.t, underYARN, j.want...)
			if got := j.outcome(c, true); got != underYARN {
				c.t.Errorf("with the plug-in the job printed\n%s\nand without\n%s", got, underYARN)
			}
		})
	}
}

func (j job) outcome(c *cluster, lazy bool) (printed string) {
	a := c.submit("alice", "default")
	defer func() {
		a.finish()
		c.await("the application's layers to go", func() bool { return c.Mounts[0].Stats().Layers == 0 })
	}()
	resources := slices.Clone(j.resources)
	if j.fresh != nil {
		resources = j.fresh(c)
	}
	env, served := optOut, []string(nil)
	if lazy {
		env = nil
	}
	if lazy && !j.handedBack {
		served = slices.DeleteFunc(links(resources...), func(link string) bool { return link == wheel }) // it is too small
	}
	for i, r := range resources {
		resources[i] = c.asSubmitted(r)
	}
	for i, script := range j.containers {
		k := a.start(1, env, script, resources...)
		if i == 0 && j.meanwhile != nil {
			j.meanwhile(k.awaitPause(), lazy)
			k.resume()
		}
		printed += k.output()
		if got := k.lazyLinks(); !slices.Equal(got, served) {
			c.t.Errorf("the lazy links are %q, want %q", got, served)
		}
	}
	return printed
}

func pythonJobs(c *cluster) []job {
	dir, err := pytools.Build(c.t.Context())
	rig.Check(c.t, err)
	ship := func(name, link, kind, visibility string) hadooptest.YarnResource {
		content, err := os.ReadFile(filepath.Join(dir, name))
		rig.Check(c.t, err)
		r := c.put(name, kind, visibility, content)
		r.Link = link
		return r
	}
	env, greeting := ship("env.tar.gz", "env", "ARCHIVE", "PRIVATE"), ship("greeting.whl", wheel, "FILE", "PRIVATE")
	const twice = `env/bin/python -c 'import jitted as j; print(j.twice(21), "cache hits:", sum(j.twice.stats.cache_hits.values()))'`
	return []job{
		{name: "numba's cache", resources: []hadooptest.YarnResource{env}, containers: []string{twice}, want: []string{"42 cache hits: 0"}},
		{name: "bytecode in the next application", resources: []hadooptest.YarnResource{env}, containers: []string{
			`ls env/lib/*/site-packages/numba/__pycache__/__init__.*; ` + twice,
		}, want: []string{".pyc", "42 cache hits: 1"}},
		{name: "pip and uv", resources: []hadooptest.YarnResource{env, greeting, ship("uv", "uv", "FILE", "APPLICATION")}, containers: []string{
			`env/bin/python -m pip install -q --no-index --no-cache-dir ` + wheel + `; env/bin/greet`,
			`env/bin/python -c 'import greeting; greeting.main()'; env/bin/python -m pip uninstall -qy greeting numba; ls env/lib/*/site-packages
			chmod +x uv; ./uv pip install -q --offline --no-index --cache-dir "$PWD/cache" --python env/bin/python ` + wheel + `; env/bin/greet`,
		}, want: []string{"hello\nhello\n", "llvmlite"}},
		{name: "pex", resources: []hadooptest.YarnResource{ship("app.pex", "app.pex", "FILE", "PUBLIC")}, containers: []string{
			`chmod +x app.pex; PEX_ROOT=$PWD/pex ./app.pex`,
		}, want: []string{"hello"}},
	}
}

const manyWrites = `cd env/
	chmod -R u+w .; echo more >>small; sed -i s/more/less/ small; mv lib renamed; ln renamed/deep/first second-name; ln -s small soft
	mkdir -p a/b; mkfifo a/pipe; flock a/lock true; touch -d 2001-01-01 empty; truncate -s 10 renamed/deep/second; rm 'renamed/with space'
	/usr/bin/python3 -c 'if 1:
		import mmap, os, shutil, socket, sqlite3
		db = sqlite3.connect("a/db"); print(db.execute("pragma journal_mode=wal").fetchall()); db.execute("create table t(x)"); db.close()
		with open("second-name", "r+b") as f: mmap.mmap(f.fileno(), 0)[:4] = b"edit"; os.fsync(f.fileno())
		socket.socket(socket.AF_UNIX).bind("a/socket")
		shutil.copytree("renamed", "a/copy"); print(os.listxattr("renamed/deep/first"), shutil.disk_usage(".").free > 0)'
	stat -c %y empty
	`

const describe = `cd "$(dirname "$(readlink env)")"/*/; du -sx --apparent-size renamed/deep/*
	find . ! -type d -printf '%p %y %m %u %n\n' -o -printf '%p %m %u\n' | sort; find . -type f ! -name db | sort | xargs -d '\n' sha256sum`

func shellJobs(c *cluster) (jobs []job) {
	archive := func(c *cluster, name, visibility string) []hadooptest.YarnResource {
		r := c.archive(name, visibility)
		r.Link = "env"
		return []hadooptest.YarnResource{r}
	}
	for _, visibility := range []string{"PRIVATE", "PUBLIC", "APPLICATION"} {
		jobs = append(jobs, job{name: "writes in " + visibility, resources: archive(c, visibility+".tar.gz", visibility),
			containers: []string{manyWrites, describe}, want: []string{"wal", "./a/pipe p", "./renamed/deep/first f"}})
	}

	withPipe := filepath.Join(c.rig.Dir(), "pipe.tar")
	c.rig.Bash(`mkfifo pipe; head -c 1M /dev/zero >filler; tar -cf "$1" pipe filler`, withPipe).In(c.rig.Dir()).Output()
	content, err := os.ReadFile(withPipe)
	rig.Check(c.t, err)
	jobs = append(jobs, job{name: "a FIFO in a tar", resources: []hadooptest.YarnResource{c.put("pipe.tar", "ARCHIVE", "PRIVATE", content)},
		containers: []string{"stat -c %F pipe.tar/pipe", "true"}, want: []string{"fifo"}, handedBack: true})

	for _, name := range []string{"redeployed.zip", "redeployed.tar.gz"} {
		jobs = append(jobs, job{name: name, fresh: func(c *cluster) []hadooptest.YarnResource { return archive(c, name, "PRIVATE") },
			containers: []string{pause + digest, digest}, want: []string{"env/lib/deep/second"}, meanwhile: redeploy})
	}
	return jobs
}

// redeploy replaces the job's archive, once the node no longer needs it.
func redeploy(k *container, lazy bool) {
	c, url := k.app.cluster, k.resources[0].URL
	c.await("the job to be secured", func() bool { return !lazy || k.mount.Resource(url).Secured })
	rig.Check(c.t, c.Put(strings.TrimPrefix(url, c.URL), []byte("another version")))
}

// asSubmitted fixes the time and size that every container of the application declares.
func (c *cluster) asSubmitted(r hadooptest.YarnResource) hadooptest.YarnResource {
	rig.Check(c.t, c.Do(func(client *hdfs.Client) error {
		info, err := client.Stat(strings.TrimPrefix(r.URL, c.URL))
		if err == nil {
			r.Timestamp, r.Size = info.ModTime().UnixMilli(), info.Size()
		}
		return err
	}))
	return r
}
