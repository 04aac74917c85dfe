// Package yarnrest answers the routes of YARN's ResourceManager, /ws/v1/cluster, in YARN's shapes. It only
// translates: the daemon decides who may see or change an application, as it does for its own routes.
// tests/yarn compares the answers with the original's.
package yarnrest

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

// Prefix starts the path of each route.
const Prefix = "/ws/v1/cluster"

// object is a reply, or a part of one, in YARN's words.
type object = map[string]any

// Daemon is the part of the resource manager that acts with a caller's rights. App, Kill, Move and Prioritize
// are for the application in the request's path.
type Daemon interface {
	App(*http.Request) (api.App, error)
	Apps(*http.Request, api.AppFilter) []api.App
	NewApplication(*http.Request) (api.NewApplication, error)
	Submit(*http.Request, api.AppID, api.Submission) (api.App, error)
	Kill(*http.Request) (api.App, error)
	Move(*http.Request, api.Move) (api.App, error)
	Prioritize(*http.Request, api.Prioritize) (api.App, error)
}

// Service is what the routes take from the daemon around them.
type Service struct {
	Daemon Daemon
	// RM gives what every user may see.
	RM      *manager.Manager
	Version string
	// DefaultFS completes a submission's paths.
	DefaultFS string
}

// Routes gives the handlers by pattern. The daemon must admit a caller as a user before it runs one.
func (s *Service) Routes() map[string]httpd.Handler {
	routes := map[string]httpd.Handler{}
	add := func(method, path string, handler httpd.Handler) { routes[method+" "+Prefix+path] = handler }
	add("GET", "", httpd.JSON(s.info))
	add("GET", "/info", httpd.JSON(s.info))
	add("GET", "/metrics", httpd.JSON(s.metrics))
	add("GET", "/scheduler", httpd.JSON(s.scheduler))
	add("GET", "/nodes", httpd.JSON(s.nodes))
	add("GET", "/nodes/{node}", httpd.JSON(s.node))
	add("GET", "/appstatistics", httpd.JSON(s.statistics))
	add("GET", "/apps", httpd.JSON(s.apps))
	add("GET", "/apps/{app}", s.appView(func(r *http.Request, a api.App) object { return object{"app": s.appShaper(r)(a)} }))
	add("GET", "/apps/{app}/appattempts", s.appView(attemptsShape))
	add("GET", "/apps/{app}/state", s.appView(func(_ *http.Request, a api.App) object { return object{"state": a.State} }))
	add("GET", "/apps/{app}/queue", s.appView(func(_ *http.Request, a api.App) object { return object{"queue": a.Queue} }))
	add("GET", "/apps/{app}/priority", s.appView(func(_ *http.Request, a api.App) object { return object{"priority": a.Priority} }))
	add("POST", "/apps/new-application", httpd.JSON(s.newApplication))
	add("POST", "/apps", s.submit)
	add("PUT", "/apps/{app}/state", httpd.JSONBody(s.kill))
	add("PUT", "/apps/{app}/queue", httpd.JSONBody(s.move))
	add("PUT", "/apps/{app}/priority", httpd.JSONBody(s.prioritize))
	return routes
}

// daemonURL is that of a path on a daemon that speaks as this one does, with TLS or without.
func daemonURL(r *http.Request, authority, path string) string {
	u := url.URL{Scheme: "http", Host: authority, Path: path}
	if r.TLS != nil {
		u.Scheme = "https"
	}
	return u.String()
}

// illegalArgument is YARN's refusal where a Java exception escapes its handler.
func illegalArgument(message string) error {
	const name = "IllegalArgumentException"
	return &api.Error{Status: http.StatusBadRequest, Exception: name, Message: message, JavaClassName: "java.lang." + name}
}

// askedWords gives the words of parameters that may repeat and may hold commas, once each, in lower case.
func askedWords(query url.Values, names ...string) (words []string) {
	for _, name := range names {
		for word := range strings.SplitSeq(strings.ToLower(strings.Join(query[name], ",")), ",") {
			if word = strings.TrimSpace(word); word != "" {
				words = append(words, word)
			}
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// askedEnums is askedWords for those that must be among known. A refusal's text comes back as problem.
func askedEnums[T ~string](query url.Values, known []T, names ...string) (values []T, problem string) {
	for _, word := range askedWords(query, names...) {
		value := T(strings.ToUpper(word))
		if !slices.Contains(known, value) {
			return nil, fmt.Sprintf("%s takes %s, not %.100q", names[0], spellChoices(known), word)
		}
		values = append(values, value)
	}
	return values, ""
}

func spellChoices[T ~string](choices []T) string {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	return english.WordSeries(words, "or")
}

// among is true of everything if there is no list.
func among[T comparable](list []T, value T) bool {
	return len(list) == 0 || slices.Contains(list, value)
}
