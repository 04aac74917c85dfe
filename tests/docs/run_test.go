package docs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// What the pages name, and the test replaces with its own.
const (
	nameNode        = "hdfs://nn:8020"
	resourceManager = "127.0.0.1:8088"
	socket          = "/run/yarnfs/control.sock"
)

// inputs makes the files that the pages take for granted. The long form packs the real numpy.
const inputs = `
	python3 -m venv --without-pip small
	seq -f 'x = %g' 1000 >"$(echo small/lib/python3*/site-packages)/numpy.py"
	tar -C small -czf env.tar.gz .
	(cd small && zip -qry ../env.zip .)
	echo 'import numpy' >job.py
	echo 'package com.example; public class Main { public static void main(String[] a) {} }' >Main.java
	javac -J-XX:TieredStopAtLevel=1 -d . Main.java
	mkdir lib conf && zip -qr lib/app.jar com
	seq 500000 >model.safetensors`

var (
	notRun     = regexp.MustCompile(`^<!-- not run: \S`)
	longForm   = regexp.MustCompile(`^<!-- long form only: \S`)
	daemon     = regexp.MustCompile(`^yarnfs (mount|dev) `)
	systemPath = regexp.MustCompile(`([ ,=])(/(mnt|data\d|etc|run|var)/)`)
	export     = regexp.MustCompile(`(?m)^export (\S+)$`)
	devURL     = regexp.MustCompile(`YARNFS_RM=http://(\S+)`)
)

func TestCommandsRun(t *testing.T) {
	t.Parallel()
	rig.Need(t, "python3", "zip", "javac", "curl", "openssl")
	hdfs := hadooptest.New(t, hadooptest.Options{})
	shared := rig.New(t)
	shared.Extend(30 * time.Minute)
	files := shared.Dir()
	shared.Bash(inputs).In(files).Output()

	for _, p := range manual(t) {
		if blocks := runnable(p); len(blocks) > 0 {
			t.Run(filepath.Base(p.path), func(t *testing.T) {
				t.Parallel()
				r := newReader(t, hdfs, files, p)
				for _, b := range blocks {
					if daemon.MatchString(b.text) {
						r.serve(b.text)
					} else {
						r.run(b).Want(0)
					}
				}
			})
		}
	}
	t.Run("a command that fails is noticed", func(t *testing.T) {
		t.Parallel()
		wrong := readPage(t, "testdata/wrong.md")
		newReader(t, hdfs, files, wrong).run(runnable(wrong)[0]).Want(125, "absent.zip")
	})
}

func runnable(p *page) []block {
	return slices.DeleteFunc(slices.Clone(p.blocks), func(b block) bool {
		return b.language != "sh" || notRun.MatchString(b.comment) || longForm.MatchString(b.comment) && !soak.On()
	})
}

// reader follows one page, with a working directory, a folder in HDFS and daemons of its own.
type reader struct {
	*rig.Rig
	t        *testing.T
	dir      string
	hdfs, rm string
	mounted  bool
}

func newReader(t *testing.T, hdfs *hadooptest.Cluster, files string, p *page) *reader {
	t.Helper()
	r := &reader{Rig: rig.New(t), t: t}
	folder := "/" + filepath.Base(p.path)
	r.dir, r.hdfs = r.Dir(), hdfs.URL+folder
	conf := r.Root + "/etc/hadoop/conf"
	r.Bash(`cp -a "$1/." . && mkdir -p "$3" "$4" && cp "$2"/{core,hdfs}-site.xml "$3"`, files, hdfs.ConfDir, conf, filepath.Dir(r.Root+socket)).In(r.dir).Output()
	r.Bash(`mkdir -p "$1"/data{1,2}/yarn`, r.Root).Output() // the NodeManager's, which a mount does not make
	r.Env = append(r.Env, "HADOOP_CONF_DIR="+conf)
	r.write(conf+"/yarn-site.xml", fmt.Sprintf(`<configuration>
		<property name="yarnfs.socket" value="%s"/>
		<property name="yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage" value="100"/>
		<property name="yarn.nodemanager.local-dirs" value="%s"/>
	</configuration>`, r.Root+socket, r.Dir()))
	for _, name := range []string{"env.tar.gz", "env.zip"} {
		archive, err := os.ReadFile(filepath.Join(files, name))
		rig.Check(t, err)
		rig.Check(t, hdfs.Put(folder+"/apps/"+name, archive))
	}
	for _, b := range p.blocks {
		if strings.HasPrefix(b.text, "<allocations>") {
			r.write(r.dir+"/conf/fair-scheduler.xml", b.text)
		}
	}
	return r
}

func (r *reader) write(path, text string) { rig.Check(r.t, os.WriteFile(path, []byte(text), 0o644)) }

// run first starts the daemons that the page takes for granted. What it exports stays for later blocks.
func (r *reader) run(b block) rig.Result {
	r.t.Helper()
	if strings.Contains(b.text, resourceManager) && r.rm == "" {
		r.serve("yarnfs dev --listen " + resourceManager)
	}
	if !r.mounted {
		r.serve("yarnfs mount /mnt/yarnfs")
	}
	for _, m := range export.FindAllStringSubmatch(b.text, -1) {
		r.Env = append(r.Env, r.localize(m[1], r.rm))
	}
	cmd := r.Bash(r.localize(b.text, r.rm)).In(r.dir)
	if longForm.MatchString(b.comment) { // the caller's environment says how to reach the registries
		r.Extend(30 * time.Minute)
		cmd.Env(os.Environ()...).Env(slices.DeleteFunc(slices.Clone(r.Env), func(v string) bool { return strings.HasPrefix(v, "HOME=") })...)
		p := cmd.Env("XDG_CACHE_HOME=" + r.Home + "/.cache").Start()
		for p.Running() {
			time.Sleep(time.Second)
		}
		return p.Finish()
	}
	return cmd.Run()
}

func (r *reader) localize(script, rm string) string {
	script = systemPath.ReplaceAllString(script, "${1}"+r.Root+"$2")
	return strings.NewReplacer(nameNode, r.hdfs, resourceManager, rm).Replace(script)
}

// serve starts a command that stays in the foreground, and stops it when the page is done.
func (r *reader) serve(script string) {
	r.t.Helper()
	p := r.Bash("exec " + r.localize(script, "127.0.0.1:0")).In(r.dir).Start()
	r.t.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		p.Signal(syscall.SIGINT) // a mount would wait for a lease that the page took
		p.Wait()
	})
	if strings.HasPrefix(script, "yarnfs dev") {
		p.Await("YARNFS_RM=")
		r.rm = devURL.FindStringSubmatch(p.Stdout())[1]
	} else {
		p.Await("msg=mounted")
		r.mounted = true
	}
}
