package webui

import (
	"strings"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

const queuesPerPage = 200

type queuesPage struct {
	Scheduler, ReloadError string
	// Total is what a whole bar stands for.
	Total int64
	Rows  []queueRow
	Pager pager
}

type queueRow struct {
	api.Queue
	// Name is the last of its Path, and Indent has an element for each before that.
	Name   string
	Indent []string
}

func (s *Site) queues(v *visit) (any, error) {
	p := queuesPage{Scheduler: s.RM.Cluster().Scheduler, ReloadError: s.ReloadError(), Total: s.RM.Counters().Total.MemoryMB}
	p.Rows, p.Pager = cut(v, rowsParam, "Queues", queuesPerPage, appendQueues(nil, s.RM.Queues()))
	return p, nil
}

func appendQueues(rows []queueRow, q api.Queue) []queueRow {
	names := strings.Split(q.Path, ".")
	rows = append(rows, queueRow{q, names[len(names)-1], names[:len(names)-1]})
	for _, child := range q.Children {
		rows = appendQueues(rows, child)
	}
	return rows
}
