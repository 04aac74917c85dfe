package hdfs

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/faultproxy"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
)

// Outside a soak, authentication is left to TestSecurePair and privacy to tests/secure.
func TestSecure(t *testing.T) {
	for _, level := range protectionNames {
		if level != "integrity" && !soak.On() {
			continue
		}
		t.Run(level, func(t *testing.T) {
			c := hadooptest.New(t, hadooptest.Options{
				Secure: true, RPCProtection: level, DataProtection: level,
				Site: map[string]string{"dfs.blocksize": "1m"},
			})
			t.Setenv("KRB5_CONFIG", c.Krb5Conf())
			t.Setenv("KRB5CCNAME", "FILE:"+c.CCache("alice"))
			data := remotetest.RandomBytes(1, 2*mib+5)
			alice := openFS(t, newBackend(t, c.ConfDir), c.URL, tokenOf(t, c, "alice"))
			file := remotetest.Write(t, alice, "/user/alice/file", data)

			t.Run("token", func(t *testing.T) { testTokens(t, c, file, data) })
			t.Run("ticket and keytab", func(t *testing.T) { testOwnLogin(t, c, file, data) })
			t.Run("delegation", func(t *testing.T) { testDelegation(t, c, file, data) })
			t.Run("principal", func(t *testing.T) { testAdvertisedPrincipal(t, c) })
			t.Run("host names", func(t *testing.T) { testTokenHostNames(t, c) })
			t.Run("Red Hat", func(t *testing.T) { testRedHatFiles(t, c, file, data) })
			t.Run("a token for a stranger's address", func(t *testing.T) { testRelayedRenewal(t, c) })
			t.Run("refusals", func(t *testing.T) { testRefusals(t, c, level) })
		})
	}
}

// A Router has another principal than the configuration names, and tokens of its own.
func TestTokensOfARouterAndItsKMS(t *testing.T) {
	soak.Only(t)
	c := hadooptest.New(t, hadooptest.Options{Secure: true, Router: true, KMS: true})
	t.Setenv("KRB5_CONFIG", c.Krb5Conf())
	t.Setenv("KRB5CCNAME", c.CCache("alice"))
	check.OK(t, errors.Join(c.MakeZone("/data/zone", 256), c.Chown("/data/zone", "alice", "")))
	client, data := newBackend(t, c.ConfDir), remotetest.RandomBytes(1, mib)
	file := remotetest.Write(t, openFS(t, client, c.URL, remote.Identity{OwnLogin: true}), "/data/zone/file", data)
	tokens, err := client.GetTokens(t.Context(), []string{c.URL}, c.Principal("bob"))
	check.OK(t, err)
	check.OK(t, errors.Join(c.StopDaemon("kms"), c.StartDaemon("kms")))
	for _, who := range []remote.Identity{{Tokens: tokens}, tokenOf(t, c, "alice")} {
		remotetest.WantContent(t, openFS(t, newBackend(t, c.ConfDir), c.URL, who), file, data)
	}

	renewer := newBackend(t, c.ConfDir, "yarnfs.kerberos.keytab="+c.Keytab("bob"), "yarnfs.kerberos.principal=bob")
	_, err = renewer.RenewTokens(t.Context(), tokens)
	check.OK(t, errors.Join(err, renewer.CancelTokens(t.Context(), tokens, nil)))
	_, err = renewer.RenewTokens(t.Context(), tokens)
	remotetest.WantError(t, err, remote.ErrCredentials, c.URL, c.KMSURI())
}

func tokenOf(t *testing.T, c *hadooptest.Cluster, user string) remote.Identity {
	tokens, err := os.ReadFile(c.TokenFile(user))
	check.OK(t, err)
	return remote.Identity{User: user, Tokens: tokens}
}

func testTokens(t *testing.T, c *hadooptest.Cluster, file remote.Info, data []byte) {
	backend := newBackend(t, c.ConfDir)
	remotetest.ReadRandomRanges(t, openFS(t, backend, c.URL, tokenOf(t, c, "alice")), file, data, 10)

	alice := openFS(t, backend, c.URL, tokenOf(t, c, "alice"))
	sum, err := remote.Checksum(t.Context(), alice, file)
	check.OK(t, err)
	again, err := remote.Checksum(t.Context(), alice, remotetest.Write(t, alice, "/user/alice/again", data))
	check.OK(t, err)
	check.Equal(t, "the checksum of a copy", again, sum)

	// Neither the claimed name nor alice's ticket counts beside bob's token.
	who := tokenOf(t, c, "bob")
	who.User, who.OwnLogin = "alice", true
	bob := openFS(t, backend, c.URL, who)
	remotetest.Stat(t, bob, "/user/bob")
	_, err = remotetest.ReadRange(t, bob, file, 0, 1)
	remotetest.WantError(t, err, fs.ErrPermission, "user=bob")
}

func testOwnLogin(t *testing.T, c *hadooptest.Cluster, file remote.Info, data []byte) {
	ticket := openFS(t, newBackend(t, c.ConfDir), c.URL, remote.Identity{OwnLogin: true})
	remotetest.WantContent(t, ticket, file, data)
	remotetest.ReadRandomRanges(t, ticket, remotetest.Write(t, ticket, "/user/alice/copy", data), data, 3)

	backend := newBackend(t, c.ConfDir, "yarnfs.kerberos.keytab="+c.Keytab("bob"), "yarnfs.kerberos.principal="+c.Principal("bob"))
	keytab := openFS(t, backend, c.URL, remote.Identity{OwnLogin: true})
	own := remotetest.Write(t, keytab, "/user/bob/file", data)
	remotetest.WantContent(t, keytab, own, data)
	if own.Owner != "bob" {
		t.Errorf("the keytab's file belongs to %s", own.Owner)
	}
	remotetest.WantError(t, keytab.CheckRead(t.Context(), file), fs.ErrPermission)
}

func testDelegation(t *testing.T, c *hadooptest.Cluster, file remote.Info, data []byte) {
	client := newBackend(t, c.ConfDir)
	d, err := client.Delegate(t.Context(), []string{c.URL + "/a", "file:///b", c.URL + "/c"})
	check.OK(t, err)
	if tokens, err := tokenfile.Parse(d.Tokens()); len(tokens) != 1 {
		t.Fatalf("got %v, %v", tokens, err)
	}
	server := newBackend(t, c.ConfDir)
	server.connLifetime = 200 * time.Millisecond
	lessee := openFS(t, server, c.URL, remote.Identity{Tokens: d.Tokens()})
	remotetest.WantContent(t, lessee, file, data)
	_, err = d.issued[0].renew(t.Context())
	check.OK(t, errors.Join(err, d.Close(), d.Close()))

	// The connection is never idle, so only its age can end it.
	check.Eventually(t, "the cancelled token fails", func() bool {
		err = lessee.CheckRead(t.Context(), file)
		return err != nil
	})
	remotetest.WantError(t, err, remote.ErrCredentials, "cancelled", file.Path)
	owner := openFS(t, server, c.URL, tokenOf(t, c, "alice"))
	check.OK(t, owner.CheckRead(t.Context(), file))
	check.OK(t, owner.(remote.Prover).ProveData(t.Context(), file, true))
}

func testAdvertisedPrincipal(t *testing.T, c *hadooptest.Cluster) {
	const key = "dfs.namenode.kerberos.principal"
	for _, test := range []struct {
		keys    []string
		refusal string
	}{
		{[]string{key + "="}, ""},
		{[]string{key + "=nn/elsewhere@YARNFS.TEST"}, ""},
		{[]string{key + ".pattern={nn,hdfs}/*@YARNFS.TEST"}, ""},
		{[]string{key + ".pattern=nn/*"}, "does not match " + key + ".pattern"},
		{[]string{key + ".pattern=hdfs/*@OTHER.TEST"}, "does not match " + key + ".pattern"},
		{[]string{key + ".pattern=", key + "=hdfs/_HOST@YARNFS.TEST"}, ""},
		{[]string{key + ".pattern=", key + "=nn/_HOST@YARNFS.TEST"}, "nn/localhost@YARNFS.TEST"},
	} {
		_, err := openFS(t, newBackend(t, c.ConfDir, test.keys...), c.URL, remote.Identity{OwnLogin: true}).Stat(t.Context(), "/")
		if test.refusal == "" {
			check.OK(t, err)
		} else {
			remotetest.WantError(t, err, remote.ErrCredentials, "hdfs/localhost@YARNFS.TEST", test.refusal)
		}
		if !soak.On() {
			continue
		}
		var args []string
		for _, assignment := range test.keys {
			args = append(args, "-D", assignment)
		}
		if _, javaErr := c.FsShell(append(args, "-stat", "/")...); (javaErr == nil) != (err == nil) {
			t.Errorf("with %v Java gave %v, and yarnfs %v", test.keys, javaErr, err)
		}
	}
}

// With hadoop.security.token.service.use_ip=false, a token's service need not spell the host as the URL does.
func testTokenHostNames(t *testing.T, c *hadooptest.Cluster) {
	port := parseURL(t, c.URL).Port()
	tokens, err := tokenOf(t, c, "alice").SourceTokens()
	check.OK(t, err)
	tokens[0].Service = "localhost:" + port
	who := remote.Identity{Tokens: tokenfile.Marshal(tokens)}
	for _, host := range []string{"LocalHost", "127.0.0.1"} {
		remotetest.Stat(t, openFS(t, newBackend(t, c.ConfDir), "hdfs://"+host+":"+port, who), "/user/alice/file")
	}
}

func testRedHatFiles(t *testing.T, c *hadooptest.Cluster, file remote.Info, data []byte) {
	t.Setenv("KRB5_CONFIG", c.RedHatKrb5Conf(t, "hdfs/localhost"))
	backend := newBackend(t, c.ConfDir)
	remotetest.WantContent(t, openFS(t, backend, c.URL, remote.Identity{OwnLogin: true}), file, data)
	ticket, err := backend.login.Ticket(t.Context(), "hdfs/localhost")
	check.OK(t, err)
	check.Equal(t, "the session key's type", ticket.Key.KeyType, etypeID.AES256_CTS_HMAC_SHA384_192)
}

func TestFallingBackToSimpleAuthentication(t *testing.T) {
	c, kdc := sharedCluster(t), hadooptest.NewKDC(t, "YARNFS.TEST")
	t.Setenv("KRB5_CONFIG", kdc.Krb5Conf())
	keys := []string{
		"hadoop.security.authentication=kerberos", "dfs.data.transfer.protection=privacy",
		"yarnfs.kerberos.keytab=" + kdc.Keytab("alice"), "yarnfs.kerberos.principal=alice",
	}
	own, dir := remote.Identity{User: "unix-name", OwnLogin: true}, testDir(t)
	_, err := openFS(t, newBackend(t, c.ConfDir, keys...), c.URL, own).Stat(t.Context(), "/")
	remotetest.WantError(t, err, remote.ErrCredentials, "ipc.client.fallback-to-simple-auth-allowed")

	check.OK(t, errors.Join(c.Mkdir(dir, 0o755), c.Chown(dir, "alice", "")))
	keys = append(keys, "ipc.client.fallback-to-simple-auth-allowed=true")
	data := remotetest.RandomBytes(1, 100*kib)
	file := remotetest.Write(t, openFS(t, newBackend(t, c.ConfDir, keys...), c.URL, own), dir+"/file", data)
	check.Equal(t, "the owner", file.Owner, "alice")

	d, err := newBackend(t, c.ConfDir, keys...).Delegate(t.Context(), []string{c.URL})
	check.OK(t, err)
	check.Equal(t, "the size of the token file", len(d.Tokens()), 0)
	check.OK(t, c.Chmod(file.Path, 0o600))
	server := newBackend(t, c.ConfDir, keys...)
	remotetest.WantContent(t, openFS(t, server, c.URL, remote.Identity{User: "alice"}), file, data)
	// The server's own login is alice's, and is not lent.
	remotetest.WantError(t, openFS(t, server, c.URL, remote.Identity{User: "bob"}).CheckRead(t.Context(), file), fs.ErrPermission)
}

func testRefusals(t *testing.T, c *hadooptest.Cluster, level string) {
	alice := tokenOf(t, c, "alice")
	altered := func(change func(*tokenfile.Token)) remote.Identity {
		tokens, err := tokenfile.Parse(slices.Clone(alice.Tokens))
		check.OK(t, err)
		change(&tokens[0])
		return remote.Identity{User: "alice", Tokens: tokenfile.Marshal(tokens)}
	}
	refused := func(backend *Backend, who remote.Identity, words ...string) {
		t.Helper()
		_, err := openFS(t, backend, c.URL, who).Stat(t.Context(), "/")
		remotetest.WantError(t, err, remote.ErrCredentials, words...)
	}
	// The backend has alice's live connection, which none of these may borrow.
	backend := newBackend(t, c.ConfDir)
	remotetest.Stat(t, openFS(t, backend, c.URL, alice), "/")
	refused(backend, remote.Identity{User: "alice"}, "no delegation token", "HADOOP_TOKEN_FILE_LOCATION")
	refused(backend, altered(func(token *tokenfile.Token) { token.Password[0]++ }), "get a new one")
	refused(backend, altered(func(token *tokenfile.Token) { token.Service = "ha-hdfs:other" }), "only for ha-hdfs:other")
	refused(backend, remote.Identity{User: "alice", Tokens: alice.Tokens[:20]}, "truncated")

	refused(newBackend(t, ""), remote.Identity{User: "alice"}, "Kerberos")
	if level != "privacy" {
		strict := newBackend(t, c.ConfDir, "hadoop.rpc.protection=privacy")
		refused(strict, alice, "hadoop.rpc.protection")
		refused(strict, remote.Identity{OwnLogin: true}, "hadoop.rpc.protection")
	}

	own := remote.Identity{OwnLogin: true}
	refused(newBackend(t, c.ConfDir, "yarnfs.kerberos.keytab="+c.Keytab("bob"), "yarnfs.kerberos.principal=alice"), own, "keytab")
	refused(newBackend(t, c.ConfDir, "yarnfs.kerberos.keytab="+c.Krb5Conf(), "yarnfs.kerberos.principal=alice"), own, "not a keytab")
	truncated := t.TempDir() + "/ccache"
	check.OK(t, os.WriteFile(truncated, []byte{5, 4, 0}, 0o600))
	for _, cache := range []string{truncated, truncated + "-missing", "KEYRING:persistent:1"} {
		t.Setenv("KRB5CCNAME", cache)
		refused(newBackend(t, c.ConfDir), own, "kinit")
	}
}

// testRelayedRenewal has a server at another host pass everything on to the NameNode, whose principal it so advertises.
func testRelayedRenewal(t *testing.T, c *hadooptest.Cluster) {
	nameNode := strings.TrimPrefix(c.URL, "hdfs://")
	relay, err := faultproxy.Start("127.0.0.3:0", nameNode)
	check.OK(t, err)
	defer relay.Close()
	renewAt := func(address string) error {
		tokens, err := tokenfile.Parse(tokenOf(t, c, "alice").Tokens)
		check.OK(t, err)
		token := tokens[slices.IndexFunc(tokens, func(t tokenfile.Token) bool { return t.Kind != tokenfile.KindKMS })]
		token.Service = address
		manager := newBackend(t, c.ConfDir, "fs.defaultFS=file:///", "dfs.namenode.kerberos.principal=other/_HOST",
			"yarnfs.kerberos.keytab="+c.Keytab("hdfs"), "yarnfs.kerberos.principal=hdfs/localhost")
		_, err = manager.RenewTokens(t.Context(), tokenfile.Marshal([]tokenfile.Token{token}))
		return err
	}
	check.OK(t, renewAt(nameNode))
	remotetest.WantError(t, renewAt(relay.Addr()), remote.ErrCredentials, "the NameNode's principal is hdfs/localhost")
}
