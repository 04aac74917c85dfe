package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/unixsock"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// ask sends one request to the mount as a Unix user, and returns the reply, which must have the status.
// A route that does not start with a slash lies under control.Prefix.
func (n *node) ask(uid int, method, route, body string, status int, parts ...string) string {
	n.t.Helper()
	rig.Need(n.t, "curl")
	if !strings.HasPrefix(route, "/") {
		route = control.Prefix + "/" + route
	}
	curl := n.Command("curl", "-sS", "--unix-socket", n.mount.Socket, "-X", method, "-w", "%{stderr}%{http_code}", "http://localhost"+route)
	if body != "" {
		curl.Args("--data-binary", "@"+n.File("body", []byte(body)))
	}
	result := curl.As(uid).Run().Want(0)
	if result.Stderr != strconv.Itoa(status) {
		n.t.Fatalf("%s %.80s as uid %d: want status %d, but %v", method, route, uid, status, result)
	}
	rig.Mentions(n.t, result.Stdout, parts...)
	return result.Stdout
}

func (n *node) dial() net.Conn {
	n.t.Helper()
	conn, err := unixsock.Dial(n.t.Context(), n.mount.Socket)
	rig.Check(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	rig.Check(n.t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	return conn
}

// exchange sends bytes on a connection of their own, and returns the reply's status and body.
func (n *node) exchange(request string) string {
	n.t.Helper()
	conn := n.dial()
	defer conn.Close()
	_, _ = io.WriteString(conn, request) // a refusal may come before all of it is sent
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	rig.Check(n.t, err)
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return reply.Status + " " + string(body)
}

// unharmed starts a job, and returns a check that the same server still fetches for it and for another user.
func (n *node) unharmed() (check func()) {
	url := n.put("data", []byte("words"))
	job := n.lazily("--files", url, "--visibility", "private").Hold()
	return func() {
		n.t.Helper()
		equal(n.t, "content", string(read(n.t, job.Path("data"))), "words")
		wantLines(n.t, n.lazily("--files", url, "cat", "data").As(rig.Nobody).Output(), "words")
		equal(n.t, "restarts", strings.Count(n.mount.Log(), "msg=serving"), 1)
	}
}

func TestMalformedRequests(t *testing.T) {
	n := newNode(t)
	check := n.unharmed()
	for body, want := range map[string]string{
		``:                      "no lease request",
		`{"resources":`:         "no lease request",
		`{} {}`:                 "no lease request",
		`{"resources":"a"}`:     "no lease request",
		`{"tokens":"!"}`:        "base64",
		`{"raeder":"bin"}`:      "raeder",
		`{"fill":"soon"}`:       "background, none or eager",
		`{"app":"../up"}`:       "without slashes",
		`{"user":"a\nb"}`:       "control characters",
		`{"reader":"who-else"}`: "no such Unix user",
		`{"resources":[{"url":"file:///a","type":"ZIP"}]}`:                             "FILE, ARCHIVE or PATTERN",
		`{"resources":[{"url":"file:///a","type":"FILE","link":"../a"}]}`:              "inside the working directory",
		`{"resources":[{"url":"file:///a","type":"FILE","visibility":"APPLICATION"}]}`: "application id",
		strings.Repeat("[", mib): "no lease request",
	} {
		n.ask(0, "PUT", "leases/a", body, http.StatusBadRequest, want)
	}
	n.ask(0, "PUT", "leases/a%2Fb", "{}", http.StatusBadRequest, "lease id")
	n.ask(0, "GET", "resources/ten", "", http.StatusBadRequest, "no resource id")
	n.ask(0, "GET", "resources/999", "", http.StatusNotFound, "999")
	n.ask(0, "POST", "leases/a", "{}", http.StatusNotFound, "the route POST")
	rig.Mentions(t, n.exchange("\x00\x01 no HTTP\r\n\r\n"), "400")
	rig.Mentions(t, n.exchange("PUT /yarnfs/v1/leases/a HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"), "400", "the body")
	equal(t, "leases", n.mount.Stats().Leases, 1)
	check()
}

func TestOversizedRequests(t *testing.T) {
	n := newNode(t)
	check := n.unharmed()
	const put = "PUT /yarnfs/v1/leases/a HTTP/1.1\r\nHost: x\r\n"
	// No body follows, so the refusal cannot have waited for it.
	rig.Mentions(t, n.exchange(put+"Content-Length: 1000000000000\r\n\r\n"), "413", "4 MiB")
	rig.Mentions(t, n.exchange(put+"Transfer-Encoding: chunked\r\n\r\n500000\r\n"+strings.Repeat(" ", 4*mib+1)), "413")
	rig.Mentions(t, n.exchange(put+"Long: "+strings.Repeat("a", 64*kib)+"\r\n\r\n"), "431")
	n.ask(0, "PUT", "leases/a", `{"resources":[`+strings.Repeat("{},", resource.MaxPerLease)+`{}]}`, http.StatusRequestEntityTooLarge, "10000 resources")

	for want, req := range map[string]control.LeaseRequest{
		"tokens may have":    {Tokens: make([]byte, control.MaxTokenBytes+1)},
		"a request may have": {WorkDir: strings.Repeat("a", 5*mib)},
	} {
		_, err := n.mount.Client.Lease(n.mount.Context(), "a", req)
		if refusal, ok := errors.AsType[*control.Error](err); !ok || refusal.Status != http.StatusRequestEntityTooLarge {
			t.Fatalf("want status 413, have %v", err)
		}
		rig.Mentions(t, err.Error(), want)
	}
	n.lazily("true").Env("HADOOP_TOKEN_FILE_LOCATION=/dev/zero").Run().Want(exitFailed, "HADOOP_TOKEN_FILE_LOCATION", "too large")
	equal(t, "leases", n.mount.Stats().Leases, 1)
	check()
}

func TestTooManyRequestsOfOneUser(t *testing.T) {
	n := newNode(t)
	check := n.unharmed()
	const stats = "GET /yarnfs/v1/stats HTTP/1.1\r\nHost: x\r\n\r\n"
	// The server ends silent connections after a while, so a slow machine may need further ones.
	refusedAfter := func(count int, opening, probe, message string) (held []net.Conn) {
		rig.Eventually(t, "a refusal", func() bool {
			for range count {
				held = append(held, n.dial())
				_, _ = io.WriteString(held[len(held)-1], opening)
			}
			reply := n.exchange(probe)
			return strings.HasPrefix(reply, "429") && strings.Contains(reply, message)
		})
		n.ask(rig.Nobody, "PUT", "leases/other", "{}", http.StatusOK)
		return held
	}
	recovers := func(held []net.Conn, probe string) {
		for _, conn := range held {
			_ = conn.Close()
		}
		rig.Eventually(t, "the user to be served again", func() bool { return strings.HasPrefix(n.exchange(probe), "200") })
	}

	const put = "PUT /yarnfs/v1/leases/a HTTP/1.1\r\nHost: x\r\nContent-Length: "
	recovers(refusedAfter(8, put+"4194304\r\n\r\n", put+"2\r\n\r\n{}", "large requests"), put+"2\r\n\r\n{}")
	held := refusedAfter(1024, "", stats, "connections")
	check()
	recovers(held, stats)
	rig.Mentions(t, n.mount.Log(), `op=connect outcome=refused caller="" uid=0`)
}

func TestWrongConfigNamesItsKeyAndFile(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	site := func(key, value string) string {
		return r.File("yarn-site.xml", fmt.Appendf(nil, "<configuration>\n<property><name>%s</name><value>%s</value></property>\n"+
			"<property><name>dfs.nameservices</name><value>ns</value></property></configuration>", key, value))
	}
	for key, value := range map[string]string{
		"yarn.nodemanager.localizer.cache.target-size-mb": "10GB",
		"yarnfs.index.publish":                            "maybe",
		"yarnfs.source.timeout":                           "0",
		"yarnfs.source.stall-timeout":                     "1h",
		"yarnfs.kerberos.keytab":                          "/no/principal",
		"hadoop.security.authentication":                  "ldap",
		"hadoop.rpc.protection":                           "privacy,secrecy",
		"dfs.data.transfer.protection":                    "all",
	} {
		file := site(key, value)
		r.Yarnfs("mount", r.Dir(), "--socket", r.Dir()+"/s", "--local-dirs", r.Dir(), "--conf", filepath.Dir(file)).Run().Want(1, file+":2", key, value)
	}
	file := site("dfs.namenode.rpc-address.ns", "127.0.0.1:port")
	r.Yarnfs("index", "hdfs://ns/a.tar", "--conf", filepath.Dir(file)).Run().Want(1, file+":2", "dfs.namenode.rpc-address.ns")
	file = site("fs.defaultFS", "file:///")
	r.Yarnfs("index", "hdfs:///a.tar", "--conf", filepath.Dir(file)).Run().Want(exitUsage, file+":2", "fs.defaultFS")
	r.Yarnfs("run", "-D", "hadoop.rpc.protection=none", "true").Run().Want(exitFailed, "-D: hadoop.rpc.protection")
	wantNothingLeft(t, r)
}

func TestAuditLinesAreJSONOnRequest(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	socket, file := r.Dir()+"/s", r.File("data", nil)
	mount := r.Yarnfs("mount", r.Dir(), "--socket", socket, "--local-dirs", r.Dir(), "--log-format", "json",
		"-D", "yarn.nodemanager.disk-health-checker.enable=false").Start()
	mount.Await(`"mounted"`)
	const app = `a" outcome=ok \`
	run := func(flags ...string) rig.Result {
		return r.Yarnfs("run", "--socket", socket, "--app", app, "--files", file).Args(flags...).Args("true").As(rig.Nobody).Run()
	}
	run().Want(0)
	run("--user", "alice").Want(exitFailed)
	mount.Signal(syscall.SIGTERM)

	var audited []string
	for line := range strings.Lines(mount.Wait().Want(0).Stderr) {
		var e struct {
			Msg, Op, Outcome, Caller, User, App string
			UID, Status                         int
			Resources                           []string
		}
		rig.Check(t, json.Unmarshal([]byte(line), &e))
		if e.Msg == "audit" && e.Op == "lease" {
			equal(t, "app", e.App, app)
			audited = append(audited, fmt.Sprintln(e.Outcome, e.Caller, e.UID, e.User, e.Status, e.Resources))
		}
	}
	wantLines(t, strings.Join(audited, ""), "ok nobody 65534 nobody 0 [10 PUBLIC file://"+file+"] refused nobody 65534 alice 403 []")
}

func TestUsersTextStaysText(t *testing.T) {
	n := newNode(t)
	const forged = "x\nlevel=INFO msg=forged \x1b[2J\u202e"
	file := n.File(forged, []byte("words"))
	job := n.lazily("--files", file+"#x").Hold()
	refusal := n.lazily("--files", file+".missing", "true").Run().Want(exitFailed, "no such file")
	n.ask(0, "GET", "/x%0Alevel=INFO%20msg=forged", "", http.StatusNotFound)
	n.Bash(`rm "$1"; ! cat "$2"`, file, job.Path("x")).Output()
	shown := n.mount.Yarnfs("cache", "ls").Output() + n.mount.Yarnfs("cache", "stat", job.Path("x")).Output()
	for _, text := range []string{n.mount.Log(), shown, refusal.Stderr, job.Finish().Stderr} {
		rig.Mentions(t, text, "forged")
		omits(t, text, "\nlevel=INFO msg=forged", "\x1b", "\u202e")
	}
}
