package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// megabytes is a flag in YARN's unit that also takes Spark's 2g.
type megabytes int64

func megabytesVar(cmd *cobra.Command, into *int64, name string, value int64, usage string) {
	*into = value
	cmd.Flags().Var((*megabytes)(into), name, usage)
}

func (m *megabytes) String() string { return strconv.FormatInt(int64(*m), 10) }

func (m *megabytes) Type() string { return "MB" }

func (m *megabytes) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		bytes, ok := hadoopconf.ParseBytes(text)
		n = bytes >> 20
		if !ok || n<<20 != bytes {
			return errors.New("want whole megabytes, such as 1536 or 2g")
		}
	}
	*m = megabytes(n)
	return nil
}

// plainFlagError keeps the names of Go's parsers out of a message.
func plainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return unknownFlag(cmd, unknown)
	}
	wrong, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok {
		return err
	}
	cause := wrong.Unwrap().Error()
	switch wrong.GetFlag().Value.Type() {
	case "int", "int64":
		cause = "want a whole number"
	case "bool":
		cause = "want true or false"
	case "duration":
		cause = "want a time such as 90s, 10m or 2h"
	}
	return fmt.Errorf("--%s %q: %s", wrong.GetFlag().Name, wrong.GetValue(), cause)
}

// unknownFlag suggests the flag that starts with what was typed. Hadoop's users type one dash, as in -archives.
func unknownFlag(cmd *cobra.Command, unknown *pflag.NotExistError) error {
	typed := "--" + unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		typed = "-" + letters
	}
	name, _, _ := strings.Cut(strings.TrimLeft(typed, "-"), "=")
	var alike []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && strings.HasPrefix(flag.Name, name) {
			alike = append(alike, "--"+flag.Name)
		}
	})
	if len(alike) == 0 {
		return fmt.Errorf("unknown flag: %s", typed)
	}
	return fmt.Errorf("unknown flag: %s; did you mean %s?", typed, strings.Join(alike, " or "))
}
