package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const overloaded = "fs.hdfs.impl=org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme"

// confWith returns the cluster's configuration with more key=value pairs. A key that starts with "link" is an
// entry of the mount table t.
func confWith(r *rig.Rig, t *testing.T, pairs ...string) string {
	dir, text := r.Dir(), "<configuration>"
	r.Bash(`cp "$1"/{core,hdfs}-site.xml "$2"`, cluster.ConfDir, dir).Output()
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(key, "link") {
			key = "fs.viewfs.mounttable.t." + key
		}
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", html.EscapeString(key), html.EscapeString(value))
	}
	rig.Check(t, os.WriteFile(dir+"/yarnfs-site.xml", []byte(text+"</configuration>"), 0o644))
	return dir
}

func (n *node) mountWith(pairs ...string) *rig.Mount {
	return n.Mount(rig.MountOptions{Conf: confWith(n.Rig, n.t, pairs...)})
}

func TestViewsKeepTheContract(t *testing.T) {
	t.Parallel()
	hadooptest.Require(t, startCluster())
	for _, root := range some(1, "viewfs://t", "hdfs://t") {
		remotetest.Run(t, func(t *testing.T) remotetest.Subject { return viewSubject(t, root) })
	}
}

func viewSubject(t *testing.T, root string) remotetest.Subject {
	const dir = "/view/link"
	target := path.Join("/contract", rand.Text())
	rig.Check(t, cluster.Mkdir(target, 0o755))
	conf, err := hadoopconf.Load(cluster.ConfDir, []string{
		overloaded, fmt.Sprint("dfs.blocksize=", remotetest.BlockSize), "fs.viewfs.mounttable.t.link." + dir + "=" + cluster.URL + target,
	})
	rig.Check(t, err)
	sources, err := backends.New(conf, nil)
	rig.Check(t, err)
	t.Cleanup(sources.Close)
	open := func(who remote.Identity) remote.ReadWriter {
		u, _ := url.Parse(root)
		opened, err := sources.Open(u, who)
		rig.Check(t, err)
		return opened
	}
	behind := func(name string) string { return target + strings.TrimPrefix(name, dir) }
	return remotetest.Subject{
		ReadWriter: open(remotetest.Me(t)), Dir: dir, URL: root,
		AsStranger: func(*testing.T) remote.ReadWriter { return open(remotetest.Stranger) },
		Append: func(name string, data []byte) error {
			return cluster.Do(func(client *hdfs.Client) error {
				file, err := client.Append(behind(name))
				if err != nil {
					return err
				}
				_, err = file.Write(data)
				return errors.Join(err, hadooptest.CloseFile(client, behind(name), file))
			})
		},
		Truncate: func(name string, size int64) error {
			return cluster.Do(func(client *hdfs.Client) error {
				_, err := client.Truncate(behind(name), size)
				return err
			})
		},
	}
}

func TestCommandsThroughAView(t *testing.T) {
	t.Parallel()
	for kind, more := range map[string][]string{"viewfs": nil, "hdfs": {overloaded}} {
		t.Run(kind, func(t *testing.T) {
			n := newNode(t)
			m := n.mountWith(append(more, "fs.defaultFS="+kind+"://t", "link./apps="+n.url("real"), "link./s3=s3a://bucket/",
				"link./current.tgz="+n.url("real/v1.tgz"), "link./both/hdfs="+n.url("real/lib"), "link./both/local=file://"+path.Dir(n.File("f", []byte("local\n"))))...)
			at := kind + ":///"
			m.Yarnfs("push", packed(n.Rig, "v1.tgz", "echo member >small"), at+"apps/").Output()
			m.Yarnfs("push", n.File("a", []byte("jar\n")), at+"apps/lib/").Output()
			m.Yarnfs("doctor", "--timeout=2m", at+"apps/lib/a", at+"s3/file").Diagnose().
				Has("sources", "ok", kind+"://t/ is a directory, with a mount table").
				Has("sources", "ok", "can be read, with a mount table that leads to "+n.url("real/lib/a")).
				Has("sources", "failed", "s3a", "not supported")
			rig.Mentions(t, m.Yarnfs("index", at+"current.tgz#env", "--", "cat", "env/small").Output(),
				n.url("real/.v1.tgz.yarnfs-index")+" (up to date)", n.url("real/.v1.tgz.yarnfs-pack"))

			job := m.Run("--archives", at+"current.tgz#env", "--files", at+"apps/lib/*", "--files", at+"both").
				Script("cat env/small a both/hdfs/a both/local/f").Run().Want(0)
			wantLines(t, job.Stdout+job.Stderr, "member jar jar local")
			m.Run("--files", at+"s3/file", "true").Run().Want(exitFailed, "s3a://", "not supported")
			m.Yarnfs("cache", "verify", at+"apps/lib/a").Output()
			m.Yarnfs("cache", "evict", at+"apps/lib/a").Output()
		})
	}
}

func TestRunRefusesAMountWithAnotherTable(t *testing.T) {
	n := newNode(t)
	n.put("mine/file", []byte("mine"))
	unmapped := n.put("other/file", []byte("other"))
	const byHost = "fs.viewfs.mounttable.127.0.0.1."
	mine := confWith(n.Rig, t, overloaded, "link./apps="+n.url("mine"),
		byHost+"link."+n.remote("other")+"="+n.url("mine"), byHost+"linkFallback="+cluster.URL)
	m := n.mountWith("link./apps=" + n.url("other"))
	for _, location := range []string{"viewfs://t/apps/file", unmapped} {
		m.Run("--conf", mine, "--files", location, "true").Run().Want(exitFailed, n.url("mine/file"), unmapped)
	}
	wantLines(t, m.Run("--conf", cluster.ConfDir, "--files", "viewfs://t/apps/file", "cat", "file").Output(), "other")
}

func TestAStoredMountTable(t *testing.T) {
	n := newNode(t)
	n.put("real/file", []byte("mapped"))
	n.put("tables/mount-table.2.xml", read(t, confWith(n.Rig, t, "link./apps="+n.url("real"))+"/yarnfs-site.xml"))
	n.put("tables/mount-table.1.xml", []byte("damaged"))
	m := n.mountWith(overloaded, "fs.viewfs.mounttable.path="+n.url("tables"))
	wantLines(t, m.Run("--files", "hdfs://t/apps/file", "cat", "file").Output(), "mapped")
}

func TestAChangedTableLeadsNoJobToAnotherFile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, after []string }{
		"another link":      {[]string{"link./apps=OLD"}, []string{"link./apps=NEW"}},
		"an overload comes": {nil, []string{overloaded, "fs.viewfs.mounttable.127.0.0.1.link.DIR=NEW"}},
		"an overload goes":  {[]string{overloaded, "fs.viewfs.mounttable.127.0.0.1.link.DIR=OLD"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			old, fresh, location := "old", "new", "viewfs://t/apps"
			if c.before == nil {
				old, location = "dir", n.url("dir")
			} else if c.after == nil {
				fresh, location = "dir", n.url("dir")
			}
			// The files differ only in their bytes, and in their inode numbers.
			for dir, content := range map[string]string{old: "old", fresh: "new"} {
				for _, file := range []string{"unread", "folder/unread", "secured"} {
					n.put(dir+"/"+file, []byte(content+"\n"))
					rig.Check(t, cluster.Do(func(client *hdfs.Client) error { return client.Chtimes(n.remote(dir+"/"+file), aTime, aTime) }))
				}
			}
			conf := func(pairs []string) string {
				filled := strings.NewReplacer("OLD", n.url(old), "NEW", n.url(fresh), "DIR", n.remote("dir")).Replace(strings.Join(pairs, " "))
				return confWith(n.Rig, t, strings.Fields(filled)...)
			}
			m := n.Mount(rig.MountOptions{Conf: conf(c.before)})
			secured := control.LeaseRequest{Fill: resource.FillEager,
				Resources: []resource.Resource{{URL: location + "/secured", Type: resource.File, Timestamp: aTime.UnixMilli()}}}
			leased := func() string {
				lease, err := m.Client.Lease(m.Context(), "by-time", secured)
				rig.Check(t, err)
				defer func() { _, _ = m.Client.Release(m.Context(), "by-time") }()
				return n.Command("cat", lease.Resources[0].Path).Output()
			}
			wantLines(t, leased(), "old")
			job := m.Run("--fill", "none", "--files", location+"/unread", "--files", location+"/folder").Hold()

			n.Bash(`cp "$1"/yarnfs-site.xml "$2"`, conf(c.after), m.Conf).Output()
			server := m.Stats().ServerPID
			m.Signal(syscall.SIGHUP)
			rig.Eventually(t, "a new server", func() bool { return m.Stats().ServerPID != server })
			wantLines(t, job.Bash("cat unread folder/unread").Output(), "old old")
			wantLines(t, m.Run("--files", location+"/unread", "cat", "unread").Output(), "new")
			wantLines(t, leased(), "new")
		})
	}
}

var aTime = time.Unix(1_700_000_000, 0)

func TestRightsThroughAView(t *testing.T) {
	n := newNode(t)
	for _, name := range []string{"open/file", "closed/inside/file", "inner/file"} {
		n.put(name, []byte("x"))
	}
	rig.Check(t, cluster.Chmod(n.remote("closed"), 0o700))
	secret := n.File("secret", []byte("x"))
	rig.Check(t, os.Chmod(secret, 0o600))
	m := n.mountWith("link./own/open="+n.url("open"), "link./past="+n.url("closed/inside"), "link./outer="+n.url("closed"),
		"link./outer/inner="+n.url("inner"), `linkRegex.^/regex/(\w+)=`+n.url("")+"/$1", "link./local=file://"+path.Dir(secret))
	for name, want := range map[string]resource.Visibility{
		"own/open": resource.Public, "past": resource.Private, "outer/inner": resource.Private, "regex/open": resource.Private,
	} {
		location := "viewfs://t/" + name + "/file"
		m.Run("--files", location, "true").Output()
		equal(t, location, m.Resource(location).Visibility, want)
	}
	m.Run("--visibility", "public", "--files", "viewfs://t/past/file", "true").Run().Want(exitFailed, "not publicly accessible", n.remote("closed"))
	m.Run("--files", "viewfs://t/local/secret", "cat", "secret").Output()
	m.Run("--files", "viewfs://t/local/secret", "true").As(rig.Nobody).Run().Want(exitFailed, "permission denied")
}

func TestAClusterOnAView(t *testing.T) {
	n := newNode(t)
	n.put("apps/remote", []byte("remote\n"))
	rig.Check(t, cluster.Mkdir(n.remote("tmp"), 0o777))
	conf := confWith(n.Rig, t, "fs.defaultFS=viewfs://t/", "link./tmp="+n.url("tmp"), "linkFallback="+n.url(""),
		"yarn.nodemanager.remote-app-log-dir=/tmp/logs", "yarnfs.staging-dir=/tmp/yarnfs-staging", "yarn.sharedcache.enabled=true")
	rm := n.Dev(1, "--conf", conf)
	client := func(verb string) *rig.Command { return n.Yarnfs(verb, "--conf", conf, "--rm", rm.URL) }
	output := client("submit").Args("--visibility", "public", "--files", "viewfs:///apps/remote", "--files", n.File("staged", []byte("staged\n"))).
		Script("cat remote staged").Output()
	wantLines(t, output, "remote staged")
	stored := func() (names string) {
		_ = cluster.Do(func(client *hdfs.Client) error { // a folder may vanish under the walk
			return client.Walk(n.remote(""), func(name string, _ fs.FileInfo, _ error) error {
				names += name + "\n"
				return nil
			})
		})
		return names
	}
	for _, pattern := range []string{`/tmp/yarnfs-staging/root/public/\w+/staged\n`, `/tmp/logs/.*/application_\w+/\w`, `/sharedcache/\w/\w/\w/\w+/staged\n`} {
		rig.Eventually(t, pattern, func() bool { return regexp.MustCompile(pattern).MatchString(stored()) })
	}
}
