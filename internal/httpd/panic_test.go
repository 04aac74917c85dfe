package httpd

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// serve returns the URL of a daemon whose routes panic, abort, or answer.
func serve(t *testing.T) string {
	log := slog.New(slog.DiscardHandler)
	listener, err := Listen("127.0.0.1:0", hadoopconf.FromMap(nil), false, log)
	check.OK(t, err)
	mux := http.NewServeMux()
	mux.HandleFunc("/panic", faultyHandler)
	mux.HandleFunc("/abort", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	mux.HandleFunc("/fine", func(http.ResponseWriter, *http.Request) {})
	served := make(chan error)
	go func() { served <- listener.Serve(t.Context(), mux, log) }()
	t.Cleanup(func() { check.OK(t, <-served) })
	return "http://" + listener.Addr().String()
}

func faultyHandler(http.ResponseWriter, *http.Request) { panic("the books do not balance") }

func get(url string) error {
	resp, err := http.Get(url)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func TestPanicEndsTheProcess(t *testing.T) {
	const childEnv, survived = "HTTPD_TEST_CHILD", "the daemon has survived"
	if os.Getenv(childEnv) != "" {
		defer fmt.Println(survived)
		_ = get(serve(t) + "/panic")
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childEnv+"=1")
	output, err := child.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 2 || strings.Contains(string(output), survived) {
		t.Fatalf("the child ended with %v:\n%s", err, output)
	}
	for _, want := range []string{"panic: the books do not balance", `GET "/panic"`, "httpd.faultyHandler("} {
		if !strings.Contains(string(output), want) {
			t.Errorf("the output lacks %q:\n%s", want, output)
		}
	}
}

func TestAbortEndsOnlyTheRequest(t *testing.T) {
	url := serve(t)
	check.Error(t, get(url+"/abort"), nil)
	check.OK(t, get(url+"/fine"))
}
