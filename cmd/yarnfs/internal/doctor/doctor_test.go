package doctor

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/kernel"
)

func wantFinding(t *testing.T, got Finding, status Status, detail string) {
	t.Helper()
	if got.Status != status || !strings.Contains(got.Detail, detail) || (got.Remedy != "") != (status == Warning || status == Failed) {
		t.Errorf("got %+v, want %s with %q", got, status, detail)
	}
}

func TestKernelVersion(t *testing.T) {
	for release, status := range map[string]Status{
		"3.10.0-1160.el7.x86_64":   Failed,
		"4.9.0-19-amd64":           Failed,
		"4.18.0-553.el8_10.x86_64": OK,
		"5.4.0-216-generic":        OK,
		"6.18-rc1":                 OK,
		"unknown":                  Warning,
	} {
		wantFinding(t, kernelVersion(kernel.Release(release)), status, release)
	}
}

// The real sysctls would act on every mount of the machine.
func TestRequestTimeout(t *testing.T) {
	wantFinding(t, requestTimeout(fstest.MapFS{}, time.Minute), Skipped, "no such limit")
	for _, c := range []struct {
		most   string
		source time.Duration
		status Status
		detail string
	}{
		{"0", 3 * time.Minute, OK, "is 0"},
		{"60", 3 * time.Minute, Failed, "1m0s, and yarnfs.source.timeout lets one wait for 3m0s"},
		{"180", 3 * time.Minute, Failed, "3m0s"},
		{"181", 3 * time.Minute, Warning, "3m1s"},
		{"1", 10 * time.Second, Warning, "15s"},
	} {
		sysctls := fstest.MapFS{"fs/fuse/max_request_timeout": {Data: []byte(c.most + "\n")}, "fs/fuse/default_request_timeout": {Data: []byte("1\n")}}
		wantFinding(t, requestTimeout(sysctls, c.source), c.status, c.detail)
	}
}

func TestStuckCheckCostsTheOthersNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		never := make(chan []Finding)
		defer close(never)
		stuck := check{"stuck", func(context.Context) []Finding { return <-never }, "wait"}
		start := time.Now()
		got := runAll(t.Context(), time.Minute, stuck, check{"quick", func(context.Context) []Finding { return []Finding{okf("fine")} }, ""}, stuck)
		gaveUp := Finding{"stuck", Failed, "the check did not end within 1m0s", "wait"}
		if want := []Finding{gaveUp, {"quick", OK, "fine", ""}, gaveUp}; !slices.Equal(got, want) || time.Since(start) != time.Minute {
			t.Errorf("after %v: got %+v, want %+v", time.Since(start), got, want)
		}
	})
}

func TestStuckConfigurationEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		never := make(chan error, 1)
		defer func() { never <- context.Canceled }()
		got := Run(t.Context(), Options{Timeout: time.Minute, Load: func() (Node, error) { return Node{}, <-never }})
		if len(got) != 1 {
			t.Fatalf("got %+v", got)
		}
		wantFinding(t, got[0], Failed, "did not end")
	})
}
