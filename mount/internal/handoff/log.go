package handoff

import (
	"log/slog"
	"os"
)

// LogOptions says how a daemon writes to standard error.
type LogOptions struct {
	Level slog.Level `json:"level"`
	// JSON chooses JSON lines over key=value lines. Both quote what users supply.
	JSON bool `json:"json"`
}

// Logger makes such a logger.
func (o LogOptions) Logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: o.Level}
	out := &logWriter{out: os.Stderr}
	if o.JSON {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}
