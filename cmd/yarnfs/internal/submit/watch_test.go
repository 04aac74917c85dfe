package submit

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

func TestAFailedLookAtAJobDoesNotKillIt(t *testing.T) {
	rm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("got %s %s", r.Method, r.URL.Path)
		}
		http.Error(w, "out of order", http.StatusInternalServerError)
	}))
	defer rm.Close()
	s := &Session{files: new(backends.Set), RM: &api.Client{URL: rm.URL}}
	err := s.Watch(t.Context(), api.NewAppID(1, 1), Output{Stdout: io.Discard, Stderr: io.Discard})
	if err == nil || !strings.Contains(err.Error(), "may still run") || !strings.Contains(err.Error(), "out of order") {
		t.Errorf("got %v", err)
	}
}
