package cpu

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestWorkRestsOnlyWhileNoCoreIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		check.OK(t, rest(t.Context(), time.Hour, func() bool { return true }))
		check.Equal(t, "rest with a free core", time.Since(began), 0)
		check.OK(t, rest(t.Context(), 4*time.Millisecond, func() bool { return false }))
		check.Equal(t, "rest without one", time.Since(began), restFactor*4*time.Millisecond)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		check.Error(t, rest(ended, time.Hour, func() bool { return false }), context.Canceled)
	})
}
