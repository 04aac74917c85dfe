package renewer

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

// world is a NameNode with one token that lasts an hour from each renewal, and the applications that hold it.
type world struct {
	sync.Mutex
	apps      map[api.AppID]manager.Credentials
	expiry    time.Time
	down      bool
	foreign   bool // the token names another renewer
	cancelled bool
	calls     int
}

func (w *world) change(do func()) {
	w.Lock()
	defer w.Unlock()
	do()
}

func (w *world) RenewTokens(context.Context, []byte) (time.Time, error) {
	w.Lock()
	defer w.Unlock()
	w.calls++
	switch {
	case w.down:
		return time.Time{}, errors.New("connection refused")
	case w.cancelled || time.Now().After(w.expiry):
		return time.Time{}, remote.ErrCredentials
	}
	w.expiry = time.Now().Add(time.Hour)
	return w.expiry, nil
}

func (w *world) CancelTokens(_ context.Context, _ []byte, inUse [][]byte) (err error) {
	w.change(func() {
		switch {
		case w.down:
			err = errors.New("connection refused")
		case w.foreign:
			err = fs.ErrPermission
		case len(inUse) == 0: // every file has the token
			w.cancelled = true
		}
	})
	return err
}

func (w *world) Credentials() (held map[api.AppID]manager.Credentials) {
	w.change(func() { held = maps.Clone(w.apps) })
	return held
}

func (w *world) DropCredentials(id api.AppID) error {
	w.change(func() { delete(w.apps, id) })
	return nil
}

func TestTokenLivesAsLongAsItsLastApplication(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{apps: map[api.AppID]manager.Credentials{}, expiry: time.Now().Add(time.Second)}
		r := New(w, 10*time.Minute, slog.New(slog.DiscardHandler))
		go r.Run(t.Context(), w)
		synctest.Wait()
		token := []byte("HDTS")
		after := func(what string, d time.Duration, valid bool, held int, do func()) {
			t.Helper()
			w.change(do)
			r.Wake()
			time.Sleep(d)
			w.change(func() {
				if got := !w.cancelled && time.Now().Before(w.expiry); got != valid || len(w.apps) != held {
					t.Fatalf("%s: valid is %v, with %d holders", what, got, len(w.apps))
				}
			})
		}
		end := func(id api.AppID) { w.apps[id] = manager.Credentials{Tokens: token, EndedAt: time.Now().UnixMilli()} }

		after("a day", 24*time.Hour, true, 2, func() {
			w.apps["a"], w.apps["b"] = manager.Credentials{Tokens: token}, manager.Credentials{Tokens: token}
		})
		after("an outage", 29*time.Minute, true, 2, func() {
			w.down = true
			if w.calls > 50 {
				t.Errorf("%d renewals in a day", w.calls)
			}
		})
		after("one holder's end", 5*time.Hour, true, 2, func() { w.down = false; end("a") })
		after("the end of one that has it in another file", time.Hour, true, 2, func() {
			w.apps["c"] = manager.Credentials{Tokens: []byte("HDTS and a secret"), EndedAt: time.Now().UnixMilli()}
		})
		after("the other's, while logs are aggregated", 9*time.Minute, true, 2, func() { end("b") })
		after("a failed cancellation", 5*time.Minute, true, 2, func() { w.down = true })
		after("its repeat", time.Minute, false, 0, func() { w.down = false })
		after("a refused one, which is not repeated", 11*time.Minute, false, 0, func() { w.foreign = true; end("d") })
	})
}
