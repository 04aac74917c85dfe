package secure

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/staging"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func (n *node) login(user string) *backends.Set {
	keytab := n.keytab(user)
	conf, err := hadoopconf.Load(n.cluster.ConfDir, []string{keytab[1], keytab[3]})
	rig.Check(n.t, err)
	client, err := backends.New(conf, nil)
	rig.Check(n.t, err)
	n.t.Cleanup(client.Close)
	return client
}

// testNamedRenewer has alice submit, with bob as the resource manager.
func testNamedRenewer(n *node) {
	t, ctx := n.t, n.t.Context()
	alice, rm := n.login("alice"), n.login("bob")
	stager := staging.Stager{
		Files:   alice.As(remote.Identity{User: "her-unix-name", OwnLogin: true}),
		Cluster: api.Cluster{StagingDir: n.url("alice", "staging")},
	}
	staged, err := stager.Stage(ctx, api.NewAppID(1, 1), []resource.Resource{{URL: "file://" + n.File("words", []byte("words")), Type: resource.File}})
	rig.Check(t, err)
	renewer, err := rm.HDFS.Renewer(ctx)
	rig.Check(t, err)
	tokens, err := alice.HDFS.GetTokens(ctx, []string{staged[0].URL, "file:///tmp"}, renewer)
	rig.Check(t, err)

	onNode := n.login("bob").As(remote.Identity{Tokens: tokens})
	file, err := onNode.Stat(ctx, staged[0].URL)
	rig.Check(t, err)
	var text strings.Builder
	rig.Check(t, onNode.Copy(ctx, &text, file))
	if text.String() != "words" {
		t.Errorf("read %q", text.String())
	}
	if expiry, err := rm.HDFS.RenewTokens(ctx, tokens); err != nil || expiry.IsZero() || time.Until(expiry) > tokenLife {
		t.Errorf("renewed until %v, %v", expiry, err)
	}
	if _, err := alice.HDFS.RenewTokens(ctx, tokens); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("one who is not the renewer got %v", err)
	}
	withSecretKey := slices.Concat(tokens[:len(tokens)-1], []byte("\x01\x01k\x01v"))
	rig.Check(t, rm.HDFS.CancelTokens(ctx, withSecretKey, [][]byte{tokens}))
	wrongPassword := slices.Clone(tokens)
	for _, kind := range []string{tokenfile.KindHDFS, tokenfile.KindKMS} {
		wrongPassword[bytes.Index(tokens, []byte(kind))-2]++
	}
	if err := rm.HDFS.CancelTokens(ctx, wrongPassword, nil); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("cancelling with a wrong password gave %v", err)
	}
	if _, err := rm.HDFS.RenewTokens(ctx, withSecretKey); err != nil {
		t.Errorf("the token should have been spared: %v", err)
	}
	rig.Check(t, rm.HDFS.CancelTokens(ctx, tokens, nil))
	rig.Check(t, rm.HDFS.CancelTokens(ctx, tokens, nil))
	if _, err := rm.HDFS.RenewTokens(ctx, tokens); !errors.Is(err, remote.ErrCredentials) {
		t.Errorf("renewing a cancelled token gave %v", err)
	} else {
		rig.Mentions(t, err.Error(), n.cluster.URL, n.cluster.KMSURI())
	}
}
