package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

func newMove(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "move APP QUEUE", Short: "Move an application, with its containers, to another queue", Args: exactArgs(2)}
	return onCluster(g, cmd, func(ctx context.Context, c cluster, args []string) error {
		id, err := appID(args[0])
		if err != nil {
			return err
		}
		app, err := c.Move(ctx, id, args[1])
		if err == nil {
			_, err = fmt.Printf("%s is in %s\n", id, printable(app.Queue))
		}
		return err
	})
}

func newPriority(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "priority APP N", Short: "Change an application's priority under the Capacity scheduler; higher comes first", Args: exactArgs(2)}
	return onCluster(g, cmd, func(ctx context.Context, c cluster, args []string) error {
		id, err := appID(args[0])
		if err != nil {
			return err
		}
		priority, err := strconv.Atoi(args[1])
		if err != nil {
			return usagef("the priority %q is not a whole number", args[1])
		}
		app, err := c.Prioritize(ctx, id, priority)
		if err != nil {
			return err
		}
		if app.Priority < priority {
			warn(fmt.Sprintf("the priority is lowered to %d, the most that yarn.cluster.max-application-priority allows", app.Priority))
		}
		_, err = fmt.Printf("%s has priority %d\n", id, app.Priority)
		return err
	})
}
