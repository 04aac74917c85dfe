package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/scheduler"
)

func newSimulate(g *globals) *cobra.Command {
	var out output
	var workload string
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Try a scheduler's configuration on a workload, without a cluster",
		Long: "Runs the resource manager's scheduler, as --conf configures it, on a virtual clock until nothing\n" +
			"more changes. A workload is JSON:\n\n" +
			`  {"nodes": [{"count": 1, "memory_mb": 8192, "vcores": 8}],` + "\n" +
			`   "apps": [{"name": "a", "user": "u", "queue": "q", "containers": 2, "memory_mb": 1024, "vcores": 1}]}` + "\n\n" +
			"Nodes also take host, rack, racks and cache_mb. Applications also take count, arrival_s, interval_s,\n" +
			"duration_s, master, priority, groups, hosts, racks, strict and resources. until_s stops the clock.",
		Example: "  yarnfs simulate --conf /etc/hadoop/conf --workload monday.json",
		Args:    cobra.NoArgs,
		RunE: failing(1, func([]string) error {
			if workload == "" {
				return usagef("simulate needs --workload FILE")
			}
			conf, err := g.config()
			if err != nil {
				return err
			}
			result, err := scheduler.Simulate(conf, workload, warn)
			if err != nil {
				return err
			}
			return out.print(result, simulationTable(result))
		}),
	}
	cmd.Flags().StringVar(&workload, "workload", "", "JSON `FILE` of nodes and applications, or - for standard input")
	out.addFlag(cmd)
	return cmd
}

func simulationTable(r scheduler.Simulation) func(row func(...any)) {
	duration := func(seconds float64) time.Duration {
		return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
	}
	return func(row func(...any)) {
		row("APPLICATION", "QUEUE", "STATE", "RUNNING", "PENDING", "FINISHED", "PREEMPTED", "REASON")
		for _, a := range r.Apps {
			row(a.Name, dash(a.Queue), a.State, a.Running, a.Pending, a.Finished, a.Preempted, a.Reason)
		}
		row()
		row("QUEUE", "GRANTED", "RUNNING", "PENDING", "WAIT MEAN", "P95", "MAX", "MEMORY", "VCORES", "NODE/RACK/OFF", "PREEMPTED", "FETCHED")
		for _, q := range append(r.Queues, r.Total) {
			row(cmp.Or(q.Name, "all"), q.Allocations, q.Running, q.Pending, duration(q.MeanWait), duration(q.P95Wait), duration(q.MaxWait),
				fmt.Sprintf("%.1f%%", 100*q.Utilization), fmt.Sprintf("%.1f%%", 100*q.VCoreUtilization),
				fmt.Sprintf("%d/%d/%d", q.NodeLocal, q.RackLocal, q.OffSwitch), q.Preemptions, size(q.BytesFetched))
		}
		row()
		row(fmt.Sprintf("%s: %s in %s of virtual time (%s), simulated in %s",
			r.Scheduler, count(r.Allocations, "allocation"), duration(r.VirtualSeconds), r.Stop, duration(r.WallSeconds)))
	}
}
