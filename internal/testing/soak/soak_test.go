package soak

import (
	"testing"
	"time"
)

func TestOnlyAPositiveDurationAsksForLongForms(t *testing.T) {
	for text, want := range map[string]time.Duration{"": 0, "90s": 90 * time.Second} {
		t.Setenv(variable, text)
		if Duration() != want || On() != (want > 0) {
			t.Errorf("%q gives %v and %v", text, Duration(), On())
		}
	}
	for _, text := range []string{"1", "true", "0", "-1m"} {
		if _, err := parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
