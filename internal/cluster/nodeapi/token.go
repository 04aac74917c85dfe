package nodeapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Key signs container tokens. Nodes get each key well before it is first used.
type Key struct {
	ID     string `json:"id"`
	Secret []byte `json:"secret"`
}

// Grant is what a container token says.
type Grant struct {
	Container api.ContainerID `json:"container"`
	Node      string          `json:"node"`
	User      string          `json:"user"`
	Size      api.Size        `json:"size"`
	Priority  int             `json:"priority"`
	RequestID int64           `json:"request_id"`
	Master    bool            `json:"master,omitempty"`
	Epoch     int64           `json:"epoch"`
	// AppDigest is the Digest of the application's token, by which the node knows its containers.
	AppDigest string `json:"app_digest"`
	jwt.RegisteredClaims
}

// Sign makes a container token.
func (g Grant) Sign(key Key, expiry time.Time) (string, error) {
	g.ExpiresAt = jwt.NewNumericDate(expiry)
	token := jwt.NewWithClaims(jwt.SigningMethodHS256, g)
	token.Header["kid"] = key.ID
	return token.SignedString(key.Secret)
}

// Verify checks a container token's signature and expiry. Its error is api.InvalidToken.
func Verify(token string, keys []Key) (g Grant, err error) {
	_, err = jwt.ParseWithClaims(token, &g, func(t *jwt.Token) (any, error) {
		if i := slices.IndexFunc(keys, func(k Key) bool { return t.Header["kid"] == k.ID }); i >= 0 {
			return keys[i].Secret, nil
		}
		return nil, errors.New("its key is not one of the resource manager's present ones")
	}, jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithExpirationRequired())
	if err != nil {
		return Grant{}, api.Errorf(api.InvalidToken, "the container token is refused: %v", err)
	}
	return g, nil
}

// Digest stands for a secret where that need only be recognised.
func Digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Matches reports whether digest is that of secret.
func Matches(digest, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(digest), []byte(Digest(secret))) == 1
}
