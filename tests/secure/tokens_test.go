package secure

import (
	"encoding/base64"
	"os"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// startLongJob returns a check that the job can still fetch once the first life of its tokens for HDFS and
// the KMS is over.
func startLongJob(n *node) (finish func()) {
	url := n.zoneDir("long") + "/late"
	n.Yarnfs("push", n.File("late", []byte("words")), url).Env(n.ticket("alice")).Output()
	job := n.mount.Run("--fill", "none", "--files", url).Env(n.ticket("alice")).Hold()
	expiry := time.Now().Add(tokenLife + time.Second)
	return func() {
		time.Sleep(time.Until(expiry))
		n.restart()
		n.wantWords(job.Bash("cat late"))
		job.Finish().Want(0)
	}
}

func testTokenFile(n *node) {
	url := n.put("alice", "own")
	alice, _ := n.delegate("alice")
	bob, _ := n.delegate("bob")
	run := func() *rig.Command { return n.mount.Run("--files", url, "cat", "own").As(rig.Nobody) }
	n.wantWords(run().Env(n.tokenFile(alice)))
	n.mount.AwaitComplete("own")
	// The cached copy is this Unix user's, and still the token decides.
	run().Env(n.tokenFile(bob)).Run().Want(exitFailed, "denied", "user=bob")
	run().Env(n.tokenFile(alice[:20])).Run().Want(exitFailed, "truncated", "HADOOP_TOKEN_FILE_LOCATION")
	run().Env("HADOOP_TOKEN_FILE_LOCATION="+n.Root+"/missing").Run().Want(exitFailed, "HADOOP_TOKEN_FILE_LOCATION", "no such file")

	// Neither the server's own ticket nor another lessee's token is lent.
	_, err := n.mount.Client.Lease(n.mount.Context(), "a", control.LeaseRequest{Resources: files(url), User: "alice"})
	if err == nil || !strings.Contains(err.Error(), "no delegation token") {
		n.t.Errorf("a lease without tokens gave %v", err)
	}

	// The node publishes the index with the job's token, and a command takes a token too.
	archive := n.Dir() + "/a.tar.gz"
	n.Bash(`printf words >small; tar -czf "$1" small`, archive).In(n.Dir()).Output()
	url = n.url("alice", "a.tar.gz")
	n.Yarnfs("push", archive, url).Env(n.tokenFile(alice)).Output()
	n.Yarnfs("push", n.File("empty", nil), n.url("alice", ".a.tar.gz.yarnfs-index")).Env(n.tokenFile(alice)).Output()
	n.mount.Run("--archives", url, "true").Env(n.ticket("alice")).Output()
	n.mount.Await("index published")
	rig.Mentions(n.t, n.Yarnfs("index", url).Env(n.tokenFile(alice)).Output(), "up to date")

	// A repair needs rights too, though no job holds the resource.
	disk := n.mount.Resource("own").DiskPath
	rig.Check(n.t, os.WriteFile(disk, []byte("wards"), 0))
	rig.Mentions(n.t, n.mount.Yarnfs("cache", "verify").As(rig.Nobody).Env(n.tokenFile(alice)).Output(), "fetched again")
	n.wantWords(n.Command("cat", disk))
}

// testRestart takes its leases directly, since `yarnfs run` would send its tokens again.
func testRestart(n *node) {
	public := n.put("hdfs", "public")
	lease := func(user string) (paths []resource.Localized, tokens []byte, cancel func() error) {
		tokens, cancel = n.delegate(user)
		granted, err := n.mount.Client.Lease(n.mount.Context(), user, control.LeaseRequest{
			Resources: files(public, n.put(user, "own")), User: user, Reader: "nobody", Tokens: tokens, Fill: resource.FillNone})
		rig.Check(n.t, err)
		return granted.Resources, tokens, cancel
	}
	alices, tokens, _ := lease("alice")
	bobs, cancelled, cancel := lease("bob") // the newest lessee, whose rights are tried first
	rig.Check(n.t, cancel())
	n.restart()

	n.wantWords(n.Command("cat", alices[0].Path))
	n.wantWords(n.Command("cat", alices[1].Path))
	n.Command("cat", bobs[1].Path).Run().Want(1, "Input/output error")
	listed := n.mount.Yarnfs("cache", "ls").Output()
	n.t.Log(listed)
	rig.Mentions(n.t, listed, "last error", n.url("bob", "own"), "credentials refused", "cancelled")
	n.mount.Run("--files", public, "true").Env(n.tokenFile(cancelled)).Run().Want(exitFailed, "credentials refused", "get a new one")

	stored := base64.StdEncoding.EncodeToString(tokens)
	search := func() *rig.Command { return n.Command("grep", "-rlsF", "--", stored, n.mount.LocalDirs[0]) }
	for name := range strings.FieldsSeq(search().Output()) {
		if access := n.Command("stat", "-c", "%U %a", name).Output(); access != "root 600\n" {
			n.t.Errorf("%s holds a token, and is %s", name, access)
		}
	}
	shown := search().As(rig.Nobody).Run().Stdout + n.mount.Log() + n.mount.Yarnfs("cache", "leases", "--json").Output()
	if strings.Contains(shown, stored) || strings.Contains(shown, "state.db") {
		n.t.Errorf("a token shows in:\n%s", shown)
	}

	// A fresh token, sent to the same lease, brings its reads back.
	fresh, _ := n.delegate("bob")
	_, err := n.mount.Client.Lease(n.mount.Context(), "bob", control.LeaseRequest{User: "bob", Reader: "nobody", Tokens: fresh, Fill: resource.FillNone})
	rig.Check(n.t, err)
	n.wantWords(n.Command("cat", bobs[1].Path))
}

func testExpiredToken(n *node) {
	public := n.put("hdfs", "public")
	job := n.mount.Run("--fill", "none", "--files", public).Env(n.ticket("bob")).Hold()
	result := n.mount.Run("--files", public, "true").Env("HADOOP_TOKEN_FILE_LOCATION=" + n.cluster.TokenFile("alice")).Run()
	n.t.Log(result.Stderr)
	result.Want(exitFailed, public, "credentials refused", "get a new one", "has expired, current time")
	n.wantWords(job.Bash("cat public"))
}
