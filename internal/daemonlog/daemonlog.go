// Package daemonlog makes the logger of a daemon, which a log that hangs cannot stop.
package daemonlog

import (
	"log/slog"
	"os"
)

// Options says how a daemon writes to standard error. A mount's keeper sends it to servers of later
// releases, so its JSON names cannot change.
type Options struct {
	Level slog.Level `json:"level"`
	// JSON chooses JSON lines over key=value lines. Both quote what users supply.
	JSON bool `json:"json"`
}

// Logger makes such a logger.
func (o Options) Logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: o.Level}
	out := &writer{out: os.Stderr}
	if o.JSON {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}
