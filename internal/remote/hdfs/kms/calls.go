package kms

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
)

// EncryptedKey is a file's key as the NameNode keeps it, encrypted with its zone's key.
type EncryptedKey struct {
	// ZoneKey is the name of the zone's key, and Version that of its version, such as name@0.
	ZoneKey, Version string
	IV, Material     []byte
}

// Decrypt returns a file's plain key.
func (s Session) Decrypt(ctx context.Context, key EncryptedKey) ([]byte, error) {
	body, err := json.Marshal(map[string]any{"name": key.ZoneKey, "iv": key.IV, "material": key.Material})
	if err != nil {
		return nil, err
	}
	resource := "keyversion/" + url.PathEscape(key.Version) + "/_eek"
	var result struct{ Material string }
	if err := s.call(ctx, request{http.MethodPost, resource, url.Values{"eek_op": {"decrypt"}}, body}, &result); err != nil {
		return nil, err
	}
	// Hadoop's KMS writes base64 for URLs, and its client reads either kind.
	plain, err := base64.RawURLEncoding.DecodeString(strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(result.Material))
	if err != nil || len(plain) != len(key.Material) {
		return nil, fmt.Errorf("the reply of %s holds no key of %d bits", s.Provider.URI, 8*len(key.Material))
	}
	return plain, nil
}

// GetToken gets a delegation token that renewer may renew. Like Renew and Cancel, it needs a Session without a Token.
func (s Session) GetToken(ctx context.Context, renewer string) (tokenfile.Token, error) {
	var result struct{ Token struct{ URLString string } }
	query := url.Values{"op": {"GETDELEGATIONTOKEN"}, "renewer": {renewer}}
	if err := s.call(ctx, request{method: http.MethodGet, query: query}, &result); err != nil {
		return tokenfile.Token{}, err
	}
	token, err := tokenfile.ParseURLString(result.Token.URLString)
	if err != nil {
		return tokenfile.Token{}, fmt.Errorf("the reply of %s holds no token", s.Provider.URI)
	}
	token.Service = s.Provider.URI
	return token, nil
}

// Renew returns the token's new expiry.
func (s Session) Renew(ctx context.Context, token tokenfile.Token) (time.Time, error) {
	var result struct{ Long int64 }
	query := url.Values{"op": {"RENEWDELEGATIONTOKEN"}, "token": {token.URLString()}}
	if err := s.call(ctx, request{method: http.MethodPut, query: query}, &result); err != nil {
		return time.Time{}, err
	}
	return time.UnixMilli(result.Long), nil
}

// Cancel ends a token.
func (s Session) Cancel(ctx context.Context, token tokenfile.Token) error {
	query := url.Values{"op": {"CANCELDELEGATIONTOKEN"}, "token": {token.URLString()}}
	return s.call(ctx, request{method: http.MethodPut, query: query}, nil)
}
