// Package check has the assertions that unit tests share. Each ends the test when it fails.
package check

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// OK wants no error.
func OK(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Error wants an error that has each of the words, and is of this kind unless that is nil.
func Error(tb testing.TB, err, kind error, words ...string) {
	tb.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		tb.Fatalf("got the error %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			tb.Fatalf("the error %q lacks %q", err, word)
		}
	}
}

// Equal compares two values.
func Equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Eventually waits for a state. Its limit only turns a hang into a failure.
func Eventually(tb testing.TB, what string, reached func() bool) {
	tb.Helper()
	for start := time.Now(); !reached(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}
