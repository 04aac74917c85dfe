package httpd

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

func TestIdentify(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	_, otherKey, _ := ed25519.GenerateKey(nil)
	bearer := func(key ed25519.PrivateKey, c Caller, life time.Duration) http.Header {
		token, err := Mint(key, c, life)
		if err != nil {
			t.Fatal(err)
		}
		return http.Header{"Authorization": {"bearer  " + token}}
	}
	alice := Caller{Name: "alice"}
	for _, c := range []struct {
		key    ed25519.PublicKey
		query  string
		header http.Header
		want   string
	}{
		{public, "user.name=root", bearer(key, alice, time.Hour), "{alice false} <nil>"},
		{public, "", bearer(key, Caller{"*", true}, time.Hour), "{* true} <nil>"},
		{public, "", bearer(key, alice, -time.Hour), "expired"},
		{public, "", bearer(otherKey, alice, time.Hour), "signature is invalid"},
		{public, "user.name=root", http.Header{"Cookie": {"hadoop.auth=u=root"}}, "needs a bearer token"},
		{nil, "user.name=bob", http.Header{"Cookie": {"hadoop.auth=u=carol"}}, "{bob false} <nil>"},
		{nil, "", http.Header{"Cookie": {"hadoop.auth=t=simple&u=carol"}}, "{carol false} <nil>"},
		{nil, "", nil, "{ false} <nil>"},
		{nil, "user.name=..", nil, "not a user name"},
		{nil, "user.name=a/b", nil, "not a user name"},
		{nil, "user.name=a%0A", nil, "not a user name"},
	} {
		r := httptest.NewRequest(http.MethodGet, "/?"+c.query, nil)
		r.Header = c.header
		if caller, err := Identify(r, c.key); !strings.Contains(fmt.Sprintf("%v %v", caller, err), c.want) {
			t.Errorf("got %v, %v; want %s", caller, err, c.want)
		}
	}
}

func TestBodiesAndErrors(t *testing.T) {
	route := JSONBody(func(_ *http.Request, body struct{ N int }) (int, error) {
		switch body.N {
		case 1:
			return 0, errors.New("disk on fire")
		case 2:
			return 0, fmt.Errorf("outer: %w", api.Errorf(api.NotFound, "inner"))
		}
		return body.N, nil
	})
	for _, c := range []struct {
		body   string
		status int
		want   string
	}{
		{"\ufeff{\"n\": 7, \"newer\": true}\r\n", 200, "7"},
		{`{"n": 1}`, 500, `"exception":"YarnRuntimeException","message":"disk on fire"`},
		{`{"n": 2}`, 404, `{"RemoteException":{"exception":"NotFoundException","message":"outer: inner","javaClassName":"org.apache.hadoop.yarn.webapp.NotFoundException"}}`},
		{``, 400, "unexpected end"},
		{`{"n": "x"}`, 400, "string"},
		{`{} {}`, 400, "after top-level"},
		{strings.Repeat("[", 100_000), 400, "depth"},
		{strings.Repeat(" ", maxBody+1), 413, "over the limit"},
	} {
		w := httptest.NewRecorder()
		route.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(c.body)))) // of unknown length
		if w.Code != c.status || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%.20q: got %d %s", c.body, w.Code, w.Body)
		}
	}
}

func TestCredentialFiles(t *testing.T) {
	t.Setenv(TokenEnv, "")
	name := filepath.Join(t.TempDir(), "secret")
	conf := hadoopconf.FromMap(map[string]string{TokenFileKey: name, SigningKeyKey: name})
	expect := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	_, err := Dial("localhost:1", conf)
	expect(err, TokenFileKey)
	_ = os.WriteFile(name, []byte("\ufeff abc\r\n"), 0o600)
	if c, err := Dial("localhost:1", conf); err != nil || c.Token != "abc" {
		t.Errorf("got %+v, %v", c, err)
	}
	_, err = SigningKey(conf)
	expect(err, "openssl genpkey")
	_ = os.Chmod(name, 0o604)
	_, err = SigningKey(conf)
	expect(err, "open to all users")
	t.Setenv(TokenEnv, "two\nlines")
	_, err = Dial("localhost:1", conf)
	expect(err, "one line")
}

func TestAnEmptyTokenFileIsWarnedOf(t *testing.T) {
	t.Setenv(TokenEnv, "")
	var warning string
	conf := hadoopconf.FromMap(map[string]string{TokenFileKey: os.DevNull}).WarningTo(func(text string) { warning = text })
	if _, err := Dial("http://127.0.0.1:1", conf); err != nil || !strings.Contains(warning, "that file is empty") {
		t.Errorf("got %v, and the warning %q", err, warning)
	}
}
