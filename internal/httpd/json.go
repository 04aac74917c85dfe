// Package httpd is the HTTP code that the resource manager and the node agent share. Listen enforces that only
// a daemon with authentication is open to the network, Identify says who a caller is, Handler sends errors in
// YARN's shape, and Dial makes a client with the configured credentials.
package httpd

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/yarnfs/yarnfs/internal/jsonerror"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// maxBody is room for a launch with 10,000 resources.
	maxBody     = 16 << 20
	bodyTimeout = time.Minute
)

// Handler is a route whose error, if it has written nothing, is sent in YARN's shape.
type Handler func(w http.ResponseWriter, r *http.Request) error

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	err := h(w, r)
	if err == nil {
		return
	}
	var refusal *api.Error
	if !errors.As(err, &refusal) {
		errors.As(api.Errorf(api.Internal, ""), &refusal)
	}
	shown := *refusal
	shown.Message = err.Error()
	if shown.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	Reply(w, shown.Status, map[string]api.Error{"RemoteException": shown})
}

// JSON makes a route of a function that gives its reply.
func JSON[T any](answer func(r *http.Request) (T, error)) Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		reply, err := answer(r)
		if err == nil {
			Reply(w, http.StatusOK, reply)
		}
		return err
	}
}

// JSONBody is JSON for a route that takes a body.
func JSONBody[B, T any](answer func(r *http.Request, body B) (T, error)) Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var body B
		if err := Decode(w, r, &body); err != nil {
			return err
		}
		return JSON(func(r *http.Request) (T, error) { return answer(r, body) })(w, r)
	}
}

// NoRoute answers a path or method that nothing else does.
var NoRoute Handler = func(_ http.ResponseWriter, r *http.Request) error {
	return api.Errorf(api.NotFound, "there is no route %s %.200q", r.Method, r.URL.Path)
}

// Reply writes value as JSON.
func Reply(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the caller has gone
}

// Decode reads a JSON body. Unknown fields are passed over, since a newer peer may send them.
func Decode(w http.ResponseWriter, r *http.Request, into any) error {
	tooLarge := func() error { return api.Errorf(api.TooLarge, "the body is over the limit of %d MiB", maxBody>>20) }
	if r.ContentLength > maxBody {
		return tooLarge()
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // a test's recorder has none
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
		err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), into)
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return tooLarge()
	case err != nil:
		return api.Errorf(api.BadRequest, "the body is not the JSON that this route takes: %v", jsonerror.Plain(err))
	}
	return nil
}
