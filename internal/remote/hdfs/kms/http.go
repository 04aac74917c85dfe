package kms

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/remote"
)

const (
	maxReply   = 64 << 10
	maxMessage = 300
)

// ErrInvalidToken means a delegation token that has expired or was cancelled.
var ErrInvalidToken = fmt.Errorf("%w: the KMS's delegation token is no longer valid", remote.ErrCredentials)

// fault is a failure that may pass. It is only text, so that errors.Is cannot take it for a refusal.
type fault string

func (f fault) Error() string { return string(f) }

type request struct {
	method   string
	resource string // below /v1/, escaped
	query    url.Values
	body     []byte // JSON
}

type reply struct {
	*http.Response
	body []byte
}

// send makes one request. It follows no redirect, which would take the token elsewhere.
func (s Session) send(ctx context.Context, host string, r request, header http.Header) (reply, error) {
	query := maps.Clone(r.query)
	if s.Token == nil && s.User != "" {
		query.Set("user.name", s.User)
	}
	message, err := http.NewRequestWithContext(ctx, r.method, s.Provider.url(host, r.resource, query), bytes.NewReader(r.body))
	if err != nil {
		return reply{}, errors.New("its address is not a URL") // the cause would quote a token
	}
	message.Header = header.Clone()
	message.Header.Set("Content-Type", "application/json")
	response, err := s.Client.transport.RoundTrip(message)
	if _, lasting := errors.AsType[trustError](err); lasting {
		return reply{}, err
	} else if err != nil {
		return reply{}, fault(cmp.Or(context.Cause(ctx), err).Error())
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return reply{}, fault(cmp.Or(context.Cause(ctx), err).Error())
	}
	return reply{response, body}, nil
}

func (r reply) asksForKerberos() bool {
	negotiate := func(challenge string) bool { return strings.HasPrefix(strings.ToLower(challenge), "negotiate") }
	return r.StatusCode == http.StatusUnauthorized && slices.ContainsFunc(r.Header.Values("WWW-Authenticate"), negotiate)
}

// decode fills in result, unless that is nil, or says why the KMS gave none.
func (r reply) decode(result any) error {
	if r.StatusCode != http.StatusOK {
		return r.failure()
	}
	if result != nil && json.Unmarshal(r.body, result) != nil {
		return errors.New("the reply is not a KMS's")
	}
	return nil
}

func (r reply) failure() error {
	cause := r.cause()
	switch status := r.StatusCode; {
	case status == http.StatusForbidden || status == http.StatusUnauthorized:
		return refusal(cause)
	case status == http.StatusNotFound && strings.Contains(cause, "Invalid delegation token"):
		return ErrInvalidToken
	case status == http.StatusInternalServerError && strings.HasPrefix(cause, "IOException"), // its key store is down
		status > http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return fault(cause)
	}
	return errors.New(cause)
}

func refusal(cause string) error {
	switch {
	case strings.Contains(cause, "InvalidToken"):
		return fmt.Errorf("%w (%s)", ErrInvalidToken, cause)
	case strings.Contains(cause, "AuthorizationException"), strings.Contains(cause, "AccessControlException"):
		return fmt.Errorf("%w (%s)", fs.ErrPermission, cause)
	}
	return fmt.Errorf("%w (%s)", remote.ErrCredentials, cause)
}

// cause is the exception that the KMS threw. Its filter for logins puts that in the status line instead.
// No other content is shown, since the address may be of a server that the user cannot read.
func (r reply) cause() string {
	var page struct {
		RemoteException struct{ Exception, Message string }
	}
	text := r.Status
	if json.Unmarshal(r.body, &page) == nil && page.RemoteException.Exception != "" {
		text = page.RemoteException.Exception + ": " + page.RemoteException.Message
	}
	text, _, _ = strings.Cut(text, "\n")
	return strings.ToValidUTF8(text[:min(len(text), maxMessage)], "")
}
