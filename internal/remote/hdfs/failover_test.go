package hdfs

import (
	"errors"
	"testing"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

// One cluster serves for failover, the lifetime of tokens and AES, since it is slow to start.
func TestSecurePair(t *testing.T) {
	c := hadooptest.New(t, hadooptest.Options{Secure: true, HA: true, Site: map[string]string{
		"dfs.namenode.delegation.token.renew-interval": "10000",
		"dfs.encrypt.data.transfer":                    "true",
		"dfs.encrypt.data.transfer.cipher.suites":      "AES/CTR/NoPadding",
	}})
	t.Setenv("KRB5_CONFIG", c.Krb5Conf())
	t.Setenv("KRB5CCNAME", c.CCache("alice"))
	delegate := func() *Delegation {
		d, err := newBackend(t, c.ConfDir).Delegate(t.Context(), []string{c.URL})
		check.OK(t, err)
		t.Cleanup(func() { check.OK(t, d.Close()) })
		return d
	}
	backend, data := newBackend(t, c.ConfDir), remotetest.RandomBytes(1, mib)
	backend.connLifetime = 0
	own := openFS(t, backend, c.URL, remote.Identity{OwnLogin: true})
	file := remotetest.Write(t, own, "/user/alice/file", data)

	t.Run("only a renewed token lasts", func(t *testing.T) {
		older, younger := delegate(), delegate()
		younger.stop()
		neglected := openFS(t, backend, c.URL, remote.Identity{Tokens: younger.Tokens()})
		var err error
		check.Eventually(t, "the token expires", func() bool {
			_, err = neglected.Stat(t.Context(), "/")
			return err != nil
		})
		remotetest.WantError(t, err, remote.ErrCredentials, "expired")
		remotetest.WantContent(t, openFS(t, backend, c.URL, remote.Identity{Tokens: older.Tokens()}), file, data)
	})

	t.Run("a write spans a failover", func(t *testing.T) {
		w, err := own.Create(t.Context(), "/user/alice/written", 0o644)
		check.OK(t, err)
		_, err = w.Write(data)
		check.OK(t, errors.Join(err, c.Failover(), w.Close()))
		remotetest.WantContent(t, own, remotetest.Stat(t, own, "/user/alice/written"), data)
	})

	t.Run("a token meets the standby first", func(t *testing.T) {
		lessee := openFS(t, newBackend(t, c.ConfDir, "dfs.client.failover.random.order=false"), c.URL, remote.Identity{Tokens: delegate().Tokens()})
		check.OK(t, prove(t.Context(), lessee, file))
		remotetest.WantContent(t, lessee, file, data)
	})

	t.Run("calls outlast the death of the active", func(t *testing.T) {
		check.OK(t, c.StopDaemon("namenode2"))
		newcomer := openFS(t, newBackend(t, c.ConfDir, "ipc.client.connect.max.retries=0"), c.URL, remote.Identity{OwnLogin: true})
		verified := inBackground(func() error { return own.Verify(t.Context(), file) })
		checked := inBackground(func() error { return newcomer.CheckRead(t.Context(), file) })
		check.OK(t, errors.Join(c.Failover(), verified(), checked()))
		remotetest.WantContent(t, newcomer, file, data)
	})
}
