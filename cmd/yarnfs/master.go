package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/master"
)

func newMaster() *cobra.Command {
	return &cobra.Command{
		Use: master.Command, Hidden: true, Args: cobra.NoArgs,
		RunE: failing(1, func([]string) error {
			rm, err := api.MasterClient()
			if err != nil {
				return err
			}
			j, err := master.ReadJob(os.Getenv)
			if err != nil {
				return err
			}
			if j.Launch.Tokens, err = remote.OwnTokens(); err != nil {
				return err
			}
			err = master.Run(context.Background(), rm, j, notify)
			if api.Refused(err, api.AttemptOver) {
				return &exitError{status: 1} // the application's diagnostics say why
			} else if err != nil {
				return fmt.Errorf("the master ends: %w", err)
			}
			return nil
		}),
	}
}
