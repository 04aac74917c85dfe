package httpd

import (
	"crypto/ed25519"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"

	"github.com/yarnfs/yarnfs/internal/lazyregexp"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	userCookie = "hadoop.auth"
	userQuery  = "user.name"

	userAudience   = "yarnfs-user"
	readerAudience = "yarnfs-reader"
	nodeAudience   = "yarnfs-node"
)

// A user's name becomes a folder's, on the nodes and in HDFS. Its length is checked apart: a counted
// repeat of these classes would take 5 MB and many milliseconds to compile, at each start of the binary.
var userPattern = lazyregexp.New(`^[\pL\pN_][\pL\pN_.@$-]*$`)

// Caller is who has sent a request.
type Caller struct {
	// Name is a user's, or the host that a node's credential is for, where "*" is any. It is empty for
	// an anonymous caller, of whom there are none with authentication.
	Name string
	Node bool
}

// CheckUser refuses what cannot be a user's name.
func CheckUser(name string) error {
	if utf8.RuneCountInString(name) > 128 || !userPattern().MatchString(name) {
		return api.Errorf(api.BadRequest, "%.150q is not a user name: it may have up to 128 letters, digits and _ . @ $ -", name)
	}
	return nil
}

// Mint makes a bearer token.
func Mint(key ed25519.PrivateKey, c Caller, lifetime time.Duration) (string, error) {
	audience := userAudience
	if c.Node {
		audience = nodeAudience
	} else if err := CheckUser(c.Name); err != nil {
		return "", err
	}
	return sign(key, c.Name, audience, lifetime)
}

// MintReadOnly makes a user's token that is good for GET and HEAD alone.
func MintReadOnly(key ed25519.PrivateKey, user string, lifetime time.Duration) (string, error) {
	return sign(key, user, readerAudience, lifetime)
}

func sign(key ed25519.PrivateKey, name, audience string, lifetime time.Duration) (string, error) {
	c := jwt.RegisteredClaims{Subject: name, Audience: []string{audience}, ExpiresAt: jwt.NewNumericDate(time.Now().Add(lifetime))}
	return jwt.NewWithClaims(jwt.SigningMethodEdDSA, c).SignedString(key)
}

type claims struct{ jwt.RegisteredClaims }

func (c claims) isFor(audience string) bool { return slices.Contains(c.Audience, audience) }

// verify gives the claims of a token that is good for a request with this method, and else none.
func verify(token string, key ed25519.PublicKey, method string) (c claims, err error) {
	_, err = jwt.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return key, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}), jwt.WithExpirationRequired(), jwt.WithAudience(userAudience, readerAudience, nodeAudience))
	switch {
	case err != nil:
		return claims{}, api.Errorf(api.Unauthorized, "the bearer token is refused: %v", err)
	case c.isFor(readerAudience) && method != http.MethodGet && method != http.MethodHead:
		return claims{}, api.Errorf(api.Unauthorized, "the bearer token is the web page's, which only reads; use one from `yarnfs token`")
	}
	return c, nil
}

// Bearer returns the request's bearer token, or "".
func Bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Identify checks the bearer token against key. With a nil key it believes the user's own word, as
// Hadoop's simple authentication does.
func Identify(r *http.Request, key ed25519.PublicKey) (Caller, error) {
	if key == nil {
		return claimedUser(r)
	}
	token := Bearer(r)
	if token == "" {
		return Caller{}, api.Errorf(api.Unauthorized, "this cluster needs a bearer token; get one from its operator, and set $%s", TokenEnv)
	}
	c, err := verify(token, key, r.Method)
	return Caller{Name: c.Subject, Node: c.isFor(nodeAudience)}, err
}

func claimedUser(r *http.Request) (Caller, error) {
	name := r.URL.Query().Get(userQuery)
	if cookie, err := r.Cookie(userCookie); name == "" && err == nil {
		values, _ := url.ParseQuery(cookie.Value) // without a name it is anonymous
		name = values.Get("u")
	}
	if name == "" {
		return Caller{}, nil
	}
	return Caller{Name: name}, CheckUser(name)
}

// rememberUser sets the cookie that YARN's REST clients expect. It is not signed, and proves no more than
// user.name does.
func rememberUser(w http.ResponseWriter, r *http.Request) {
	if name := r.URL.Query().Get(userQuery); name != "" && CheckUser(name) == nil {
		value := url.Values{"u": {name}, "t": {"simple"}}.Encode()
		http.SetCookie(w, &http.Cookie{Name: userCookie, Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode})
	}
}
