package yarnrest

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// AppStates has all of YARN's, in its order.
var AppStates = []api.AppState{
	api.AppNew, api.AppNewSaving, api.AppSubmitted, api.AppAccepted, api.AppRunning, api.AppFinished, api.AppFailed, api.AppKilled,
}

var finalStatuses = []api.FinalStatus{api.Undefined, api.Succeeded, api.Failed, api.Killed, "ENDED"}

// appView makes a route that shows something of the application in its path.
func (s *Service) appView(view func(*http.Request, api.App) object) httpd.Handler {
	return httpd.JSON(func(r *http.Request) (object, error) {
		app, err := s.Daemon.App(r)
		if err != nil {
			return nil, err
		}
		return view(r, app), nil
	})
}

// appShaper looks up once what the shapes of all applications need.
func (s *Service) appShaper(r *http.Request) func(api.App) object {
	cluster, total, now := s.RM.Cluster().ID, s.RM.Counters().Total, time.Now().UnixMilli()
	shares := map[string]api.Size{}
	collectShares(shares, s.RM.Queues())
	return func(a api.App) object {
		shape := object{
			"id": a.ID, "user": a.User, "name": a.Name, "queue": a.Queue, "priority": a.Priority, "clusterId": cluster,
			"applicationType": a.Type, "applicationTags": strings.Join(tagsOf(a), ","), "unmanagedApplication": false,
			"state": a.State, "finalStatus": a.FinalStatus, "progress": 100 * a.Progress, "diagnostics": cmp.Or(a.Diagnostics, a.Waiting),
			"startedTime": a.StartedAt, "finishedTime": a.FinishedAt, "elapsedTime": max(cmp.Or(a.FinishedAt, now)-a.StartedAt, 0),
			"allocatedMB": a.Allocated.MemoryMB, "allocatedVCores": a.Allocated.VCores, "runningContainers": a.RunningContainers,
			"reservedMB": 0, "reservedVCores": 0, "memorySeconds": a.MemorySeconds, "vcoreSeconds": a.VCoreSeconds,
			"preemptedResourceMB": a.Preempted.Size.MemoryMB, "preemptedResourceVCores": a.Preempted.Size.VCores,
			"numNonAMContainerPreempted": a.Preempted.Containers - a.Preempted.Masters, "numAMContainerPreempted": a.Preempted.Masters,
			"queueUsagePercentage": 100 * memoryShare(a.Allocated, shares[a.Queue]), "clusterUsagePercentage": 100 * memoryShare(a.Allocated, total),
			"trackingUI": "UNASSIGNED",
		}
		if a.State == api.AppRunning || a.State.Ended() {
			shape["trackingUI"] = "ApplicationMaster"
			shape["trackingUrl"] = cmp.Or(a.TrackingURL, daemonURL(r, r.Host, Prefix+"/apps/"+string(a.ID)))
		}
		if a.State.Ended() {
			shape["trackingUI"], shape["queueUsagePercentage"], shape["clusterUsagePercentage"] = "History", 0, 0
			for _, field := range []string{"allocatedMB", "allocatedVCores", "reservedMB", "reservedVCores", "runningContainers"} {
				shape[field] = -1
			}
		}
		if n := len(a.Attempts); n > 0 && a.Attempts[n-1].Node != "" {
			node := a.Attempts[n-1].Node
			shape["masterNodeId"], shape["amHostHttpAddress"], shape["amContainerLogs"] = node, node, logsLink(r, a.ID, node)
		}
		return shape
	}
}

// collectShares notes the share of a queue, and of each below it, by path.
func collectShares(shares map[string]api.Size, q api.Queue) {
	shares[q.Path] = q.Share
	for _, child := range q.Children {
		collectShares(shares, child)
	}
}

// tagsOf gives them sorted and in lower case.
func tagsOf(a api.App) []string { return askedWords(url.Values{"": a.Tags}, "") }

func logsLink(r *http.Request, app api.AppID, node string) string {
	if node == "" {
		return ""
	}
	return daemonURL(r, node, api.Prefix+"/apps/"+string(app)+"/logs")
}

func attemptsShape(r *http.Request, app api.App) object {
	var attempts []object
	for _, a := range app.Attempts {
		attempts = append(attempts, object{
			"id": a.Number, "appAttemptId": app.ID.AttemptID(a.Number), "appAttemptState": a.State,
			"startTime": a.StartedAt, "finishedTime": a.FinishedAt, "containerId": a.Container,
			"nodeId": a.Node, "nodeHttpAddress": a.Node, "logsLink": logsLink(r, app.ID, a.Node),
		})
	}
	return httpd.YarnList("appAttempts", "appAttempt", attempts)
}

// apps lists the newest first, so that a limit keeps those.
func (s *Service) apps(r *http.Request) (object, error) {
	query := r.URL.Query()
	states, err := askedStates(query)
	if err != nil {
		return nil, err
	}
	wanted, err := appFilter(query)
	if err != nil {
		return nil, err
	}
	limit, err := askedNumber(query, "limit", 1, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	var apps []object
	shape := s.appShaper(r)
	all := s.Daemon.Apps(r, api.AppFilter{States: states, User: query.Get("user"), Queue: query.Get("queue")})
	for _, a := range slices.Backward(all) {
		if int64(len(apps)) < limit && wanted(a) {
			apps = append(apps, shape(a))
		}
	}
	return httpd.YarnList("apps", "app", apps), nil
}

func askedStates(query url.Values) ([]api.AppState, error) {
	states, problem := askedEnums(query, AppStates, "states", "state")
	if problem != "" {
		return nil, api.Errorf(api.BadRequest, "%s", problem)
	}
	return states, nil
}

func appFilter(query url.Values) (func(api.App) bool, error) {
	statuses, problem := askedEnums(query, finalStatuses, "finalStatus")
	if problem != "" {
		return nil, illegalArgument(problem)
	}
	started, err := askedPeriod(query, "startedTime")
	if err != nil {
		return nil, err
	}
	finished, err := askedPeriod(query, "finishedTime")
	if err != nil {
		return nil, err
	}
	types, tags := askedWords(query, "applicationTypes"), askedWords(query, "applicationTags")
	name := query.Get("name")
	return func(a api.App) bool {
		return among(statuses, a.FinalStatus) && started(a.StartedAt) && finished(a.FinishedAt) &&
			among(types, strings.ToLower(a.Type)) && (name == "" || name == a.Name) &&
			(tags == nil || slices.ContainsFunc(tagsOf(a), func(tag string) bool { return among(tags, tag) }))
	}, nil
}

// askedPeriod reads nameBegin and nameEnd, both of which belong to it.
func askedPeriod(query url.Values, name string) (holds func(int64) bool, err error) {
	begin, err := askedNumber(query, name+"Begin", 0, 0)
	if err != nil {
		return nil, err
	}
	end, err := askedNumber(query, name+"End", begin, math.MaxInt64)
	return func(at int64) bool { return begin <= at && at <= end }, err
}

func askedNumber(query url.Values, name string, least, absent int64) (int64, error) {
	text := strings.TrimSpace(query.Get(name))
	if text == "" {
		return absent, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least {
		return 0, api.Errorf(api.BadRequest, "%s takes a whole number from %d up, not %.100q", name, least, text)
	}
	return n, nil
}

func (s *Service) statistics(r *http.Request) (object, error) {
	states, err := askedStates(r.URL.Query())
	if err != nil {
		return nil, err
	}
	types, shown := askedWords(r.URL.Query(), "applicationTypes"), "*"
	if len(types) > 1 {
		return nil, api.Errorf(api.BadRequest, "applicationTypes takes one type here, not %d", len(types))
	} else if len(types) == 1 {
		shown = types[0]
	}
	counts := map[api.AppState]int{}
	for _, a := range s.RM.Apps(api.AppFilter{States: states}) {
		if shown == "*" || shown == strings.ToLower(a.Type) {
			counts[a.State]++
		}
	}
	var items []object
	for _, state := range AppStates {
		if among(states, state) {
			items = append(items, object{"state": state, "type": shown, "count": counts[state]})
		}
	}
	return httpd.YarnList("appStatInfo", "statItem", items), nil
}
