package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"testing"
)

func TestOnlyAFailureDropsACellsFigures(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	failed, interrupted := cell{numpyJob, packed}, cell{numpyJob, indexed}
	r := &startRun{scope: &scope{harness: &harness{ctx: ctx}}, usages: map[cell][]usage{failed: {{}}, interrupted: {{}}}}
	r.attempt([]cell{failed}, func() error { return errors.New("a made-up failure") })
	r.attempt([]cell{interrupted}, func() error {
		interrupt()
		return ctx.Err()
	})
	if len(r.usages[failed]) != 0 || len(r.usages[interrupted]) != 1 || len(r.failures) != 1 {
		t.Errorf("the figures are %v, and the failures %v", r.usages, r.failures)
	}
}

func TestWhichRoundsCount(t *testing.T) {
	for _, c := range []struct {
		trial trial
		want  samples
	}{{trial{}, samples{2, 3, 4}}, {trial{slow: true}, samples{1, 2}}, {trial{rounds: 1}, samples{1}}} {
		runs := 0.0
		c.trial.yarnfs = func(*scope) (float64, error) {
			runs++
			return runs, nil
		}
		got, err := new(harness).runCase(benchCase{unit: count, prepare: func(*scope) (trial, error) { return c.trial, nil }}, 3)
		if err != nil || !slices.Equal(got.yarnfs, c.want) {
			t.Errorf("runs %v counted, want %v; error: %v", got.yarnfs, c.want, err)
		}
	}
}

func TestAWrongAnswerFailsTheRun(t *testing.T) {
	s := &scope{harness: &harness{ctx: t.Context()}, dir: t.TempDir()}
	r := &startRun{answers: map[*job]string{inOrderJob: "4294967295 0"}}
	for content, right := range map[string]bool{"": true, "x": false} {
		if err := os.WriteFile(s.dir+"/"+link, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		if err := r.check(s, inOrderJob, link)(); (err == nil) != right {
			t.Errorf("with %q the check gave %v", content, err)
		}
	}
}

func TestMeterCountsGrandchildren(t *testing.T) {
	const burn = `import time
held = b'x' * 100_000_000
while time.process_time() < 0.3: pass`
	u, err := meter{}.measure(exec.Command("sh", "-c", `python3 -c "$0"; exit $?`, burn).Run)
	if err != nil || u.cpu < 0.29 || u.memory < 100e6 || u.serverMemory != 0 {
		t.Errorf("measured %+v; error: %v", u, err)
	}
}

func TestCasesShareInterleavedRounds(t *testing.T) {
	var order []float64
	prepared := 0
	probe := func(figure float64) measurement {
		return lazily(func() (measurement, error) {
			prepared++
			return func(*scope) (float64, error) {
				order = append(order, figure)
				return figure + float64(len(order)), nil
			}, nil
		})
	}
	s := &scope{harness: &harness{shared: map[sharedKey]any{}}}
	runCase := func(index int, want ...float64) {
		measure := share(s, "three", probe(10), probe(20), probe(30)).figure(index, func(figure float64) float64 { return figure })
		for _, figure := range want {
			if got, err := measure(s); got != figure || err != nil {
				t.Errorf("probe %d gave %v, %v; want %v", index, got, err, figure)
			}
		}
	}
	runCase(0, 11, 16)
	runCase(1, 22, 25)
	runCase(2, 33, 34)
	if want := []float64{10, 20, 30, 30, 20, 10}; !slices.Equal(order, want) || prepared != 3 {
		t.Errorf("%d probes were prepared, and ran in the order %v; want 3 and %v", prepared, order, want)
	}
	s.yarnfs = "another binary"
	runCase(0, 17)
}
