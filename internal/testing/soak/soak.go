// Package soak says whether tests take their long forms. They do when YARNFS_SOAK is set to a duration.
//
// `make soak` sets it, and runs each package whose test files import this one.
package soak

import (
	"fmt"
	"os"
	"testing"
	"time"
)

const variable = "YARNFS_SOAK"

// On reports whether the long forms were asked for.
func On() bool { return Duration() > 0 }

// Duration is how long a long form that loops goes on, and 0 for the short forms.
// A bad value ends the test binary, since the short forms would pass in place of the long ones.
func Duration() time.Duration {
	// Read at each call: go test keys its cached results only on the variables that are read while tests run.
	duration, err := parse(os.Getenv(variable))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	return duration
}

// Only skips a test that has no short form, unless the long forms were asked for.
func Only(t testing.TB) {
	t.Helper()
	if !On() {
		t.Skipf("long form only: run `make soak`, or set %s=15m", variable)
	}
}

func parse(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return 0, fmt.Errorf("%s is %q: set it to a positive duration such as 15m, or unset it", variable, text)
	}
	return duration, nil
}
