package pack

import (
	"slices"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/startpack"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestWhatAnAutomaticPackHolds(t *testing.T) {
	t.Parallel()
	const kib, file = 1 << 10, 0
	ix, err := archive.FromFiles([]archive.File{{Size: 2800 * kib}}, archive.Limits{})
	check.OK(t, err)
	run := func(fromKiB, toKiB int64) []startpack.Range {
		return []startpack.Range{{File: file, Offset: fromKiB * kib, Length: (toKiB - fromKiB) * kib}}
	}
	for name, c := range map[string]struct {
		read, earlier, want []startpack.Range
		age                 time.Duration
	}{
		"first":                  {read: run(0, 400), want: run(0, 400)},
		"too little":             {read: run(0, 40)},
		"past the limit":         {read: run(0, 1200), want: run(0, 1024)},
		"most of the archive":    {read: run(0, 2000)},
		"mostly inside":          {read: run(240, 640), earlier: run(0, 480), age: 2 * growOnlyTime},
		"mostly outside":         {read: run(360, 800), earlier: run(0, 400), want: append(run(360, 800), run(0, 360)...)},
		"no room for both":       {read: run(800, 1600), earlier: run(0, 400)},
		"outside one that's old": {read: run(800, 1600), earlier: run(0, 400), age: 2 * growOnlyTime, want: run(800, 1600)},
	} {
		rec := &recording{earlier: c.earlier, replaces: &remote.Info{ModTime: time.Now().Add(-c.age)}, trace: startpack.Trace{Limit: 1024 * kib}}
		rec.note(ix.Entry(file), c.read[0].Offset, int(c.read[0].Length))
		if got := rec.choose(ix); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
