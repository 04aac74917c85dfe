package kerberos

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
)

func writeFile(tb testing.TB, path, text string) string {
	tb.Helper()
	check.OK(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	check.OK(tb, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// kinit gets a ticket with MIT's own tool, which also shows that it accepts the test's configuration.
func kinit(t *testing.T, keytab, principal, cache string) string {
	t.Helper()
	if output, err := exec.Command("kinit", "-k", "-t", keytab, "-c", "FILE:"+cache, principal).CombinedOutput(); err != nil {
		t.Fatalf("kinit: %v: %s", err, output)
	}
	return cache
}

func getTicket(t *testing.T, keytab, principal, service string) (Ticket, error) {
	login := NewLogin(keytab, principal)
	defer login.Close()
	return login.Ticket(t.Context(), service)
}

func TestRedHatFiles(t *testing.T) {
	kdc, dir := hadooptest.NewKDC(t, "YARNFS.TEST"), t.TempDir()
	conf := kdc.RedHatKrb5Conf(t, "hdfs/localhost", "krbtgt/YARNFS.TEST")
	t.Setenv("KRB5_CONFIG", conf)
	kdc.Kadmin(t, "addprinc", "-randkey", "+requires_preauth", "carol")
	kdc.Kadmin(t, "ktadd", "-k", dir+"/keytab", "-e", "aes256-sha2:normal,aes128-sha2:normal,aes256-sha1:normal", "carol")
	t.Setenv("KRB5CCNAME", kinit(t, dir+"/keytab", "carol", dir+"/cache"))

	wantSessionKey := func(enctype int32) {
		t.Helper()
		for _, keytab := range []string{"", dir + "/keytab"} {
			ticket, err := getTicket(t, keytab, "carol", "hdfs/localhost")
			check.OK(t, err)
			check.Equal(t, "the service", ticket.Service, "hdfs/localhost@YARNFS.TEST")
			check.Equal(t, "the session key's type", ticket.Key.KeyType, enctype)
		}
	}
	wantSessionKey(etypeID.AES256_CTS_HMAC_SHA384_192)

	// The first file of a list wins, and a missing one is passed over.
	first := writeFile(t, dir+"/first", "[libdefaults]\npermitted_enctypes = aes -aes256-sha2, -aes-sha1\n")
	t.Setenv("KRB5_CONFIG", dir+"/missing:"+first+":"+conf)
	wantSessionKey(etypeID.AES128_CTS_HMAC_SHA256_128)

	_, err := getTicket(t, kdc.Keytab("alice"), "alice", "hdfs/localhost")
	check.Error(t, err, remote.ErrCredentials, "no key for alice@YARNFS.TEST of a type that krb5.conf permits",
		"; check yarnfs.kerberos.keytab")

	// Neither kinit nor a keytab would help here.
	t.Setenv("KRB5_CONFIG", conf)
	_, err = getTicket(t, "", "", "unknown/localhost")
	check.Error(t, err, remote.ErrCredentials, "unknown/localhost", "the KDC does not know that service")
}

func TestFindingTheTicketCache(t *testing.T) {
	kdc, dir := hadooptest.NewKDC(t, "YARNFS.TEST"), t.TempDir()
	t.Setenv("KRB5_CONFIG", kdc.Krb5Conf())
	ofJava := kinit(t, kdc.Keytab("alice"), "alice", dir+"/java")
	kinit(t, kdc.Keytab("bob"), "bob", fmt.Sprint(dir, "/cc_", os.Getuid()))
	for _, test := range []struct{ setting, javaPath, want string }{
		{"KEYRING:persistent:%{uid}", ofJava, "alice"},
		{"FILE:" + dir + "/cc_%{uid}", ofJava, "alice"},
		{"FILE:" + dir + "/cc_%{uid}", dir + "/missing", "bob"},
		{"KCM:", dir + "/missing", "names a KCM cache, and like Java yarnfs reads only FILE caches; export KRB5CCNAME=FILE:"},
	} {
		cache, err := defaultCache(profile{{[]string{"libdefaults", "default_ccache_name"}, test.setting}}, test.javaPath)
		got := fmt.Sprint(err)
		if err == nil {
			got = cache.GetClientPrincipalName().PrincipalNameString()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%+v gave %s", test, got)
		}
	}
}

func TestHostInTheOwnPrincipal(t *testing.T) {
	kdc, keytab := hadooptest.NewKDC(t, "YARNFS.TEST"), t.TempDir()+"/keytab"
	t.Setenv("KRB5_CONFIG", kdc.Krb5Conf())
	// Hadoop is the oracle for this machine's name.
	source := writeFile(t, t.TempDir()+"/Expand.java", `class Expand { public static void main(String[] args) throws Exception {
		System.out.print(org.apache.hadoop.security.SecurityUtil.getServerPrincipal(args[0], "0.0.0.0")); } }`)
	want := hadooptest.JavaWithYARN(t, source, "rm/_HOST@YARNFS.TEST")
	kdc.Kadmin(t, "addprinc", "-randkey", want)
	kdc.Kadmin(t, "ktadd", "-k", keytab, want)

	login := NewLogin(keytab, "rm/_HOST@YARNFS.TEST")
	defer login.Close()
	name, err := login.Name(t.Context())
	check.OK(t, err)
	check.Equal(t, "the principal", name, want)
}

// Users often have their accounts in a company's realm, which the cluster's realm trusts.
func TestUserOfAnotherRealm(t *testing.T) {
	users, cluster, dir := hadooptest.NewKDC(t, "USERS.TEST"), hadooptest.NewKDC(t, "CLUSTER.TEST"), t.TempDir()
	for _, kdc := range []*hadooptest.Cluster{users, cluster} {
		kdc.Kadmin(t, "addprinc", "-pw", "trust", "krbtgt/CLUSTER.TEST@USERS.TEST")
	}
	cluster.Kadmin(t, "addprinc", "-randkey", "nn/one.hadoop.test")
	realms := fmt.Sprintf("[realms]\nUSERS.TEST = {\nkdc = %s\n}\nCLUSTER.TEST = {\nkdc = %s\n}\n", users.KDCAddress(), cluster.KDCAddress())
	for _, choice := range []string{
		"[libdefaults]\ndefault_realm = CLUSTER.TEST\n",
		"[libdefaults]\ndefault_realm = USERS.TEST\n[domain_realm]\n.hadoop.test = CLUSTER.TEST\n",
		"[domain_realm]\ntest = USERS.TEST\nhadoop.test = CLUSTER.TEST\n",
	} {
		t.Setenv("KRB5_CONFIG", writeFile(t, dir+"/krb5.conf", choice+realms))
		t.Setenv("KRB5CCNAME", kinit(t, users.Keytab("alice"), "alice@USERS.TEST", dir+"/cache"))
		ticket, err := getTicket(t, "", "", "nn/one.hadoop.test")
		check.OK(t, err)
		check.Equal(t, "the service", ticket.Service, "nn/one.hadoop.test@CLUSTER.TEST")
	}
}
