package controld

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
)

const (
	scrapeAddressKey = "yarnfs.metrics.address"
	scrapeTokenKey   = "yarnfs.metrics.token-file"
	scrapeRetry      = 10 * time.Second
)

// CheckScrapeAddress asks no name server, since a restart must depend on nothing outside.
func CheckScrapeAddress(conf *hadoopconf.Config) error {
	address := conf.Get(scrapeAddressKey)
	if address == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil || port == "" {
		return conf.Invalid(scrapeAddressKey, "host:port, such as 127.0.0.1:8043")
	}
	if host != "localhost" && !net.ParseIP(host).IsLoopback() && conf.Get(scrapeTokenKey) == "" {
		return conf.Invalid(scrapeAddressKey, "a loopback address, unless "+scrapeTokenKey+" names a secret for Prometheus to bring")
	}
	return nil
}

// ScrapeToken is empty if none is configured.
func ScrapeToken(conf *hadoopconf.Config) (string, error) {
	name := conf.Get(scrapeTokenKey)
	if name == "" {
		return "", nil
	}
	token, err := hadoopconf.ReadTextFile(name)
	if err != nil {
		return "", fmt.Errorf("%w: %w", conf.Invalid(scrapeTokenKey, "a readable file"), err)
	}
	token = strings.TrimSpace(token)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", conf.Invalid(scrapeTokenKey, "a file with one word of ASCII")
	}
	return token, nil
}

// ServeScrapes keeps trying. A port that is taken is no reason to fail the jobs' reads.
func (s *Server) ServeScrapes() {
	if s.Spec.Private || s.Spec.Conf.Get(scrapeAddressKey) == "" {
		return
	}
	for logged := ""; ; time.Sleep(scrapeRetry) {
		err := s.listenForScrapes()
		if errors.Is(err, net.ErrClosed) { // by HangUp
			return
		}
		if problem := fmt.Sprint(err); problem != logged {
			s.Log.Error("metrics are not served", "error", problem)
			logged = problem
		}
	}
}

func (s *Server) listenForScrapes() error {
	token, err := ScrapeToken(s.Spec.Conf)
	if err != nil {
		return err
	}
	listener, err := httpd.Listen(s.Spec.Conf.Get(scrapeAddressKey), s.Spec.Conf, token != "", s.Log)
	if err != nil {
		return err
	}
	defer listener.Close()
	s.scrapes.Store(listener)
	s.Log.Info("serving metrics", "url", listener.Scheme+"://"+listener.Addr().String()+"/metrics")
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", s.metrics.handler())
	routes.HandleFunc("GET /healthz", s.health)
	wanted := []byte("Bearer " + token)
	return listener.Serve(context.Background(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), wanted) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "bring the secret in "+scrapeTokenKey+" as a bearer token", http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	}), s.Log)
}
