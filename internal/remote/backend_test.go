package remote_test

import (
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestTimesWithinOneMillisecondAreShownApart(t *testing.T) {
	was := time.Date(2026, 5, 4, 3, 2, 1, 0, time.UTC)
	err := remote.SameContent(remote.Info{ModTime: was}, remote.Info{ModTime: was.Add(time.Microsecond)})
	check.Error(t, err, remote.ErrChanged, "from 2026-05-04T03:02:01Z to 2026-05-04T03:02:01.000001Z")
}
