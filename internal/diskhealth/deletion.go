package diskhealth

import (
	"math"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// DeleteDelayKey is how long files that are no longer needed stay on their disk, for debugging.
const DeleteDelayKey = "yarn.nodemanager.delete.debug-delay-sec"

// NeverDelete is the delay for YARN's -1, which keeps the files for good.
const NeverDelete time.Duration = math.MaxInt64

// ReadDeleteDelay leaves the errors in r. As in YARN, a negative value other than -1 is no delay.
func ReadDeleteDelay(r *hadoopconf.Reader) time.Duration {
	seconds := r.ClampedInt(DeleteDelayKey, 0, math.MinInt32, math.MaxInt32)
	if seconds == -1 {
		return NeverDelete
	}
	return time.Duration(max(seconds, 0)) * time.Second
}
