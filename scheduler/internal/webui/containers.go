package webui

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/cluster/applog"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	appNodes = 50
	// logsPerNode and logsPerRow bound what is kept of a node's list, and shown of a container's.
	logsPerNode = 3000
	logsPerRow  = 8
)

// containerStates has first those that need a person. One that has "ended" has no known outcome.
var containerStates = []string{"failed", "running", "stopped", "ended", "succeeded"}

// exitMeanings are those of docs/cluster-reference.md.
var exitMeanings = map[int]string{
	126:                    "its command cannot be run",
	127:                    "its command is not found",
	api.ExitLost:           "its end was not recorded",
	api.ExitAborted:        "released, or lost with its node",
	api.ExitDisksFailed:    "too few good disks",
	api.ExitPreempted:      "preempted",
	api.ExitVirtualMemory:  "over its virtual memory",
	api.ExitPhysicalMemory: "over its memory",
	api.ExitKilledByMaster: "stopped by its master",
	api.ExitKilledByRM:     "stopped by the resource manager",
	api.ExitAppFinished:    "stopped by its application's end",
	api.ExitInvalid:        "it could not be started",
}

type containerTable struct {
	Containers []*containerRow
	Pager      pager
	States     []string
	// Tally counts the tasks of all pages, by state.
	Tally map[string]int
	// Blamed is the container that the application's diagnostics are about, if its stderr can be had.
	Blamed *containerRow
}

type containerRow struct {
	// Container has a Size only while it runs.
	api.Container
	Master, Running bool
	End             api.End
	Logs            []api.LogFile
	MoreLogs        int
}

// State is one of containerStates.
func (c *containerRow) State() string {
	switch {
	case c.End.Known():
		return endState(c.End, c.Master)
	case c.Running:
		return "running"
	}
	return "ended"
}

// endState does not call a master successful, since one that reports its job's failure also exits with 0.
func endState(end api.End, master bool) string {
	if master && end.Outcome == api.OutcomeSucceeded {
		return "ended"
	}
	return string(end.Outcome)
}

// Role is "task 3", "master", or for a later attempt "master 2".
func (c *containerRow) Role() string {
	switch _, attempt := c.ID.Owner(); {
	case !c.Master:
		return fmt.Sprint("task ", c.RequestID)
	case attempt > 1:
		return fmt.Sprint("master ", attempt)
	}
	return "master"
}

// Stderr links to the end of that log, or is empty.
func (c *containerRow) Stderr() string {
	if !slices.ContainsFunc(c.Logs, func(log api.LogFile) bool { return log.Name == "stderr" }) {
		return ""
	}
	return logLink(c.Node, c.ID, "stderr") + "#end"
}

func logLink(node string, id api.ContainerID, name string) string {
	app, _ := id.Owner()
	return link(Root+"/app/"+string(app)+"/log", url.Values{"node": {node}, "container": {string(id)}, "name": {name}})
}

// explain gives an exit code with its cause, as far as that is known.
func explain(end api.End) string {
	text := fmt.Sprint("exit code ", end.ExitCode)
	if cause := cmp.Or(end.Reason, exitMeanings[end.ExitCode]); cause != "" {
		return text + ": " + cause
	}
	return text
}

// wordsOf splits diagnostics so that each id of a node or a container is one word.
func wordsOf(diagnostics string) []string {
	return strings.FieldsFunc(diagnostics, func(r rune) bool { return r <= ' ' || strings.ContainsRune("(),=;", r) })
}

// nodesOf has first the nodes that the diagnostics name and that of the last master, so that the first batch
// has the container that the application failed of.
func nodesOf(app api.App) []string {
	first := map[string]int{}
	for _, word := range wordsOf(app.Diagnostics) {
		first[word] = 1
	}
	if len(app.Attempts) > 0 {
		first[app.Attempts[len(app.Attempts)-1].Node] = 1
	}
	return slices.SortedFunc(maps.Keys(app.Nodes), func(a, b string) int { return cmp.Or(first[b]-first[a], cmp.Compare(a, b)) })
}

// containerRows are those of one application, by id.
type containerRows map[api.ContainerID]*containerRow

// containers joins those that the resource manager knows on some nodes with those that have left logs there.
func (s *Site) containers(v *visit, app api.App, nodes []string) (containerTable, []missing) {
	rows := containerRows{}
	for _, a := range app.Attempts {
		if slices.Contains(nodes, a.Node) {
			rows[a.Container] = &containerRow{Container: api.Container{ID: a.Container, Node: a.Node}, Master: true}
			if a.ExitCode != api.ExitInvalid { // which it also has until it is known
				rows[a.Container].End = api.NewEnd(a.ExitCode, "")
			}
		}
	}
	for _, c := range s.RM.Containers(app.ID) {
		if slices.Contains(nodes, c.Node) {
			rows[c.ID] = &containerRow{Container: c, Master: rows[c.ID] != nil, Running: true}
		}
	}
	var absent []missing
	if v.owns(app) {
		list := s.logLister(v, app)
		absent = askEach(v.Context(), s.Nodes, nodes, func(ctx context.Context, node string) ([]api.LogFile, error) {
			logs, err := list(ctx, node)
			files, cutErr := mostTelling(applog.Describe(logs))
			return files, cmp.Or(err, cutErr)
		}, rows.addLogs)
	}
	t := containerTable{States: containerStates, Tally: map[string]int{}, Blamed: rows.blamed(app)}
	for _, row := range rows {
		if !row.Master {
			t.Tally[row.State()]++
		}
	}
	t.Containers, t.Pager = cut(v, rowsParam, "Containers", rowsPerPage, slices.SortedFunc(maps.Values(rows), byUrgency))
	return t, absent
}

func byUrgency(a, b *containerRow) int {
	return cmp.Or(slices.Index(containerStates, a.State())-slices.Index(containerStates, b.State()), cmp.Compare(a.ID, b.ID))
}

// mostTelling cuts a node's list to logsPerNode, and errs if it does. The logs of failures are the last to go.
func mostTelling(logs []api.LogFile) ([]api.LogFile, error) {
	if len(logs) <= logsPerNode {
		return logs, nil
	}
	rank := func(log api.LogFile) int {
		return slices.Index(containerStates, cmp.Or(endState(log.End, log.Master), "running"))
	}
	slices.SortStableFunc(logs, func(a, b api.LogFile) int { return rank(a) - rank(b) })
	return logs[:logsPerNode], fmt.Errorf("only %d of its %d logs are listed, those of failures first", logsPerNode, len(logs))
}

func (rows containerRows) addLogs(node string, logs []api.LogFile) {
	for _, log := range logs {
		row := rows[log.Container]
		if row == nil {
			row = &containerRow{Container: api.Container{ID: log.Container, Node: node, RequestID: log.RequestID}, Master: log.Master}
			rows[log.Container] = row
		}
		row.End = cmp.Or(log.End, row.End)
		if len(row.Logs) < logsPerRow || log.Name == "stdout" || log.Name == "stderr" {
			row.Logs = append(row.Logs, log)
		} else {
			row.MoreLogs++
		}
	}
}

// blamed is the last master if that has failed, or else the first container that the diagnostics name.
func (rows containerRows) blamed(app api.App) *containerRow {
	if outcome(app) != "failed" {
		return nil
	}
	suspects := wordsOf(app.Diagnostics)
	if app.State == api.AppFailed {
		suspects = []string{string(app.Attempts[len(app.Attempts)-1].Container)}
	}
	for _, word := range suspects {
		if row := rows[api.ContainerID(word)]; row != nil && row.Stderr() != "" {
			return row
		}
	}
	return nil
}
