package diskhealth

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// watched returns a gate whose probe waits while stall is held.
func watched(t *testing.T) (g *Gate, stall chan struct{}) {
	g, stall = NewGate(), make(chan struct{}, 1)
	probe := func() {
		stall <- struct{}{}
		<-stall
	}
	go g.Watch(t.Context(), 5*time.Second, probe, func(bool) {})
	synctest.Wait()
	return g, stall
}

type closer struct{ closed chan struct{} }

func (c closer) Close() error {
	close(c.closed)
	return nil
}

func TestCallersLeaveADiskThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, stall := watched(t)
		stall <- struct{}{}
		returned, late := make(chan struct{}), closer{make(chan struct{})}
		_, err := Call(t.Context(), g, func(context.Context) (closer, error) {
			<-returned
			return late, nil
		})
		check.Error(t, err, ErrHung, "")
		check.Error(t, g.Do(func() error { panic("a call has passed a shut gate") }), ErrHung, "")

		<-stall
		time.Sleep(time.Minute)
		check.Equal(t, "shut while a call is still out", g.Hung(), true)
		close(returned)
		<-late.closed
		synctest.Wait()
		check.OK(t, g.Do(func() error { return nil }))
	})
}

func TestSlowWorkOnADiskThatAnswersIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _ := watched(t)
		check.OK(t, g.Do(func() error {
			time.Sleep(time.Hour)
			return nil
		}))
	})
}

func TestLongWorkKeepsNoGateShut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, stall := watched(t)
		stall <- struct{}{}
		err := g.DoLong(func() error {
			<-t.Context().Done()
			return nil
		})
		check.Error(t, err, ErrHung, "")
		<-stall
		synctest.Wait()
		check.Equal(t, "shut", g.Hung(), false)
	})
}
