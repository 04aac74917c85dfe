package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/internal/daemonlog"
)

// logFlags say how a daemon writes to standard error.
type logFlags struct{ level, format string }

func (f *logFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.level, "log-level", "info", "debug, info, warn or error")
	cmd.Flags().StringVar(&f.format, "log-format", "text", "text or json")
}

func (f *logFlags) options() (o daemonlog.Options, err error) {
	if o.Level.UnmarshalText([]byte(f.level)) != nil {
		return o, usagef("--log-level %q is not debug, info, warn or error", f.level)
	}
	o.JSON = f.format == "json"
	if !o.JSON && f.format != "text" {
		return o, usagef("--log-format %q is not text or json", f.format)
	}
	return o, nil
}

func (f *logFlags) logger() (*slog.Logger, error) {
	o, err := f.options()
	return o.Logger(), err
}
