package nodeapi

import (
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

var testKeys = []Key{{"old", []byte("one secret")}, {"new", []byte("another")}}

func TestContainerToken(t *testing.T) {
	grant := Grant{Container: "container_1_0001_01_000002", Node: "host:1", User: "alice", Size: api.Size{MemoryMB: 1024, VCores: 1}, Epoch: 3}
	sign := func(g Grant, key Key, life time.Duration) string {
		token, err := g.Sign(key, time.Now().Add(life))
		if err != nil {
			t.Fatal(err)
		}
		return token
	}
	good := sign(grant, testKeys[0], time.Hour)
	if got, err := Verify(good, testKeys); err != nil || got.Container != grant.Container || got.User != "alice" || got.Size != grant.Size || got.Epoch != 3 {
		t.Fatalf("got %+v, %v", got, err)
	}
	edited := strings.Split(good, ".")
	edited[1] = strings.Split(sign(Grant{User: "bob"}, testKeys[0], time.Hour), ".")[1]
	unsigned, _ := jwt.NewWithClaims(jwt.SigningMethodNone, grant).SignedString(jwt.UnsafeAllowNoneSignatureType)
	for token, cause := range map[string]string{
		"":                                   "malformed",
		unsigned:                             "signing method",
		strings.Join(edited, "."):            "signature is invalid",
		sign(grant, testKeys[1], -time.Hour): "expired",
		sign(grant, Key{"retired", []byte("x")}, time.Hour): "present ones",
	} {
		if got, err := Verify(token, testKeys); !api.Refused(err, api.InvalidToken) || !strings.Contains(err.Error(), cause) || got.User != "" {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestDigest(t *testing.T) {
	if d := Digest("secret"); !Matches(d, "secret") || Matches(d, d) || Matches("", "") {
		t.Error("a digest must match its secret alone")
	}
}
