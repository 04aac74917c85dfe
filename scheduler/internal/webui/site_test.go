package webui

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

func TestOnlyAnErrorStatusOfANodeIsPassedOn(t *testing.T) {
	for status, want := range map[int]int{0: 500, 99: 500, 204: 500, 302: 500, 403: 403, 503: 503} {
		w := httptest.NewRecorder()
		v := &visit{Request: httptest.NewRequest(http.MethodGet, Root, nil), Site: &Site{}}
		v.refuse(w, parse("problem"), &api.Error{Status: status, Message: "from a node"})
		check.Equal(t, fmt.Sprint("the page's status after ", status), w.Code, want)
	}
}
