// Package stall lets a test shut a gate, as a disk would that hangs for a while.
package stall

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// Gate returns once gate is shut, and resume once it is open again.
func Gate(t *testing.T, gate *diskhealth.Gate) (resume func()) {
	t.Helper()
	back := make(chan struct{})
	answer := sync.OnceFunc(func() { close(back) })
	t.Cleanup(answer)
	watching, stop := context.WithCancel(t.Context())
	go gate.Watch(watching, 5*time.Millisecond, func() { <-back }, func(hung bool) {
		if !hung {
			stop() // or a busy machine could shut it again
		}
	})
	check.Eventually(t, "the gate shuts", gate.Hung)
	return func() {
		answer()
		check.Eventually(t, "the gate opens", func() bool { return !gate.Hung() })
	}
}
