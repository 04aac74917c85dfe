package httpd

import (
	"crypto/ed25519"
	"net/http"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	sessionCookie = "yarnfs.session"
	sessionLife   = 12 * time.Hour
)

// ErrSignedOut refuses a viewer who has shown no token at all.
var ErrSignedOut = api.Errorf(api.Unauthorized, "sign in first")

// Viewer is Identify for a web page: it takes only users, and also SignIn's cookie.
func Viewer(r *http.Request, key ed25519.PublicKey) (user string, err error) {
	if key == nil {
		caller, err := claimedUser(r)
		return caller.Name, err
	}
	token := Bearer(r)
	if cookie, err := r.Cookie(sessionCookie); token == "" && err == nil {
		token = cookie.Value
	}
	if token == "" {
		return "", ErrSignedOut
	}
	claims, err := verifyUser(token, key, r.Method)
	return claims.Subject, err
}

// SignIn trades a user's token for a cookie that holds for the pages below path. The cookie's token
// only reads, since a browser also sends it to every other port of the host.
func SignIn(w http.ResponseWriter, r *http.Request, key ed25519.PrivateKey, token, path string) (user string, err error) {
	claims, err := verifyUser(strings.TrimSpace(token), key.Public().(ed25519.PublicKey), http.MethodPost)
	if err != nil {
		return "", err
	}
	session, err := MintReadOnly(key, claims.Subject, min(sessionLife, time.Until(claims.ExpiresAt.Time)))
	if err != nil {
		return "", err
	}
	http.SetCookie(w, &http.Cookie{
		Name: sessionCookie, Value: session, Path: path, Secure: r.TLS != nil, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
	return claims.Subject, nil
}

// SignOut has the browser forget SignIn's cookie, and the name that it has claimed.
// It revokes nothing: a copy of the cookie's token is good until it expires.
func SignOut(w http.ResponseWriter, path string) {
	http.SetCookie(w, &http.Cookie{Name: sessionCookie, Path: path, MaxAge: -1})
	http.SetCookie(w, &http.Cookie{Name: userCookie, Path: "/", MaxAge: -1})
}

func verifyUser(token string, key ed25519.PublicKey, method string) (claims, error) {
	c, err := verify(token, key, method)
	if err == nil && c.isFor(nodeAudience) {
		return claims{}, api.Errorf(api.Unauthorized, "the page is for users, and the token is a node's")
	}
	return c, err
}
