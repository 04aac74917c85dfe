package kms

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
)

// Hadoop's own KMS is asked by the tests of package hdfs and of tests/secure. These are the rest.

func TestParseProvider(t *testing.T) {
	for uri, want := range map[string]string{
		"kms://http@one:9600/kms":        "http://one:9600/kms/v1/x?",
		"kms://https@one;two:16000/a/b/": "https://two:16000/a/b/v1/x?",
		"kms://https@one#name":           "https://one:443/v1/x?",
		"kms://http@one:1/a?b":           "http://one:1/a%3Fb/v1/x?",
	} {
		p, err := ParseProvider(" " + uri + "\n")
		check.OK(t, err)
		check.Equal(t, uri, p.url(p.hosts[p.Hosts()-1], "x", nil), want)
	}
	for _, uri := range []string{"jceks://file/keys", "kms://one/kms", "kms://ftp@one:1", "kms://http@one:0", "kms://http@a:1;b:1", "kms://http@a;:1", "kms://http@a@b"} {
		_, err := ParseProvider(uri)
		check.Error(t, err, remote.ErrUnsupported, uri)
	}
}

func FuzzParseProvider(f *testing.F) {
	f.Add("kms://https@one;two:9600/kms")
	f.Fuzz(func(t *testing.T, uri string) {
		p, _ := ParseProvider(uri)
		for _, host := range p.hosts {
			if u, err := url.Parse(p.url(host, "x", nil)); err == nil && (u.Hostname() != host || !strings.HasSuffix(u.Path, "/v1/x")) {
				t.Errorf("%q leads to %v", uri, u)
			}
		}
	})
}

func TestSelectToken(t *testing.T) {
	p, err := ParseProvider("kms://https@LocalHost;127.0.0.2:9600/kms")
	check.OK(t, err)
	// Each is preferred to those before it.
	tokens := []tokenfile.Token{{Kind: tokenfile.KindKMS, Service: "kms://https@localhost:1/kms"}, {Kind: tokenfile.KindHDFS, Service: p.URI}}
	check.Equal(t, "another's token", p.SelectToken(t.Context(), tokens), nil)
	for _, token := range []tokenfile.Token{
		{Service: "kms://https@127.0.0.2:9600/kms"},
		{Service: "kms://https@another-name:9600/kms", Alias: "127.0.0.1:9600"},
		{Service: "localhost:9600"},
		{Service: p.URI},
	} {
		token.Kind = tokenfile.KindKMS
		tokens = append(tokens, token)
		check.Equal(t, token.Service, p.SelectToken(t.Context(), tokens), &tokens[len(tokens)-1])
	}
}

// decryptAt asks a test's server, with a configuration that has been handed to another process as a mount's is.
func decryptAt(t *testing.T, server *httptest.Server, confDir string, keys ...string) error {
	t.Helper()
	loaded, err := hadoopconf.Load(confDir, keys)
	check.OK(t, err)
	handed, err := json.Marshal(loaded)
	check.OK(t, err)
	var conf hadoopconf.Config
	check.OK(t, json.Unmarshal(handed, &conf))
	provider, err := ParseProvider("kms://" + strings.Replace(server.URL, "://127.0.0.1", "@localhost", 1))
	check.OK(t, err)
	session := Session{Client: NewClient(&conf), Provider: provider, Timeout: time.Minute}
	defer session.Client.Close()
	_, err = session.Decrypt(t.Context(), EncryptedKey{Version: "key@0", Material: make([]byte, 16)})
	return err
}

func TestBadReplies(t *testing.T) {
	for _, test := range []struct {
		status int
		body   string
		kind   error
		words  string
	}{
		{200, "<html>private</html>", nil, "not a KMS's"},
		{200, `{"material": "AAAA"}`, nil, "no key of 128 bits"},
		{307, "private", nil, "307"},
		{404, "private", nil, "404"},
		{401, "private", remote.ErrCredentials, "401"},
		{503, "private", ErrNoAnswer, "503"},
		{500, `{"RemoteException": {"exception": "IOException", "message": "no database\nprivate"}}`, ErrNoAnswer, "no database"},
		{500, `{"RemoteException": {"exception": "NullPointerException"}}`, nil, "NullPointerException"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(test.status)
			fmt.Fprint(w, test.body)
		}))
		err := decryptAt(t, server, "")
		server.Close()
		text := fmt.Sprint(err)
		if !strings.Contains(text, test.words) || strings.Contains(text, "private") ||
			test.kind != nil && !errors.Is(err, test.kind) || test.kind == nil && errors.Is(err, ErrNoAnswer) {
			t.Errorf("%+v gave %v", test, err)
		}
	}
}

// selfSigned names its host only in the subject, as those that keytool makes do.
func selfSigned(tb testing.TB, name string) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check.OK(tb, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check.OK(tb, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func serveTLS(t *testing.T, certificate tls.Certificate) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"material": "AAAAAAAAAAAAAAAAAAAA/w=="}`)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.Config.ErrorLog = log.New(t.Output(), "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

// trustStore has Java's keytool make one.
func trustStore(t *testing.T, format string, certificate tls.Certificate) string {
	if _, err := exec.LookPath("keytool"); err != nil {
		hadooptest.Require(t, fmt.Errorf("%w: %w", hadooptest.ErrMissingTools, err))
	}
	dir := t.TempDir()
	check.OK(t, os.WriteFile(dir+"/der", certificate.Certificate[0], 0o600))
	output, err := exec.Command("keytool", "-J-XX:TieredStopAtLevel=1", "-importcert", "-noprompt", "-file", dir+"/der",
		"-storetype", format, "-keystore", dir+"/store", "-storepass", "secret").CombinedOutput()
	if err != nil {
		t.Fatalf("keytool: %v: %s", err, output)
	}
	return dir + "/store"
}

func TestTrust(t *testing.T) {
	const location, password = "ssl.client.truststore.location=", "ssl.client.truststore.password="
	certificate, misnamed := selfSigned(t, "localhost"), selfSigned(t, "other")
	server, dir := serveTLS(t, certificate), t.TempDir()
	jks, p12, jceks := trustStore(t, "jks", certificate), trustStore(t, "pkcs12", certificate), trustStore(t, "jceks", misnamed)
	check.OK(t, os.WriteFile(dir+"/ssl-client.xml", fmt.Appendf(nil,
		"<configuration><property><name>ssl.client.truststore.location</name><value>%s</value></property></configuration>", jks), 0o600))

	check.OK(t, decryptAt(t, server, dir))
	check.OK(t, decryptAt(t, server, dir, location+p12, password+"secret"))
	check.OK(t, decryptAt(t, serveTLS(t, misnamed), dir, location+jceks, "hadoop.ssl.hostname.verifier=ALLOW_ALL"))
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	plain.URL = strings.Replace(plain.URL, "http", "https", 1)
	for want, err := range map[string]error{
		"unknown authority":                decryptAt(t, server, ""),
		"check ssl.client.truststore":      decryptAt(t, serveTLS(t, selfSigned(t, "localhost")), dir, "hadoop.ssl.hostname.verifier=ALLOW_ALL"),
		"for other, and not for localhost": decryptAt(t, serveTLS(t, misnamed), dir, location+jceks),
		"password is missing or wrong":     decryptAt(t, server, dir, location+p12),
		"JKS, JCEKS and PKCS12":            decryptAt(t, server, dir, location+dir+"/ssl-client.xml"),
		"no such file":                     decryptAt(t, server, dir, location+dir+"/missing"),
		"hadoop.ssl.require.client.cert":   decryptAt(t, server, dir, "hadoop.ssl.require.client.cert=true"),
		"com.example.Stores":               decryptAt(t, server, dir, "hadoop.ssl.keystores.factory.class=com.example.Stores"),
		"does not speak https":             decryptAt(t, plain, dir),
	} {
		if !strings.Contains(fmt.Sprint(err), want) || errors.Is(err, ErrNoAnswer) || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v, want a lasting error with %q", err, want)
		}
	}
}

func TestWildcardNames(t *testing.T) {
	certificate := &x509.Certificate{Subject: pkix.Name{CommonName: "*.Example.com"}}
	for test, want := range map[[2]string]bool{
		{"STRICT", "kms.example.com"}: true, {"DEFAULT", "a.b.example.com"}: true, {"DEFAULT_AND_LOCALHOST", "localhost"}: true,
		{"STRICT", "a.b.example.com"}: false, {"DEFAULT", "badexample.com"}: false, {"DEFAULT", "localhost"}: false,
	} {
		check.Equal(t, fmt.Sprint(test), trust{verifier: test[0]}.acceptsName(test[1], certificate), want)
	}
}

func FuzzParseJKS(f *testing.F) {
	der := selfSigned(f, "localhost").Certificate[0]
	const start = "\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x02\x00\x01a12345678\x00\x05X.509\x00\x00"
	f.Add(append(append([]byte(start), byte(len(der)>>8), byte(len(der))), der...))
	f.Fuzz(func(t *testing.T, data []byte) {
		certificates, _ := parseJKS(data)
		for _, certificate := range certificates {
			if !strings.Contains(string(data), string(certificate.Raw)) {
				t.Error("a certificate is made up")
			}
		}
	})
}
