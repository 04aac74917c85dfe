package diskhealth

import (
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestFullDiskMustPassTheStricterThreshold(t *testing.T) {
	const mib = 1 << 20
	for reason, keys := range map[string]map[string]string{
		"used space above": {MaxUtilizationKey: "80", KeyPrefix + "disk-utilization-watermark-low-per-disk-percentage": "50"},
		"free space below": {KeyPrefix + "min-free-space-per-disk-mb": "20", KeyPrefix + "min-free-space-per-disk-watermark-high-mb": "50"},
	} {
		rules := Read(hadoopconf.FromMap(keys).Reader())
		var full *Full
		for _, step := range []struct{ free, shortfall int64 }{{20, 0}, {19, 31}, {49, 1}, {50, 0}, {20, 0}} {
			full = rules.Check(Space{Free: step.free * mib, Total: 100 * mib}, full != nil)
			check.Equal(t, "full", full != nil, step.shortfall > 0)
			if full != nil {
				check.Error(t, full, nil, reason)
				check.Equal(t, "shortfall", full.Shortfall, step.shortfall*mib)
			}
		}
		rules.Enabled = false
		check.Equal(t, "full without the checker", rules.Check(Space{Total: mib}, true), nil)
	}
}

func TestAQuarterOfTheDisksIsEnough(t *testing.T) {
	rules := Read(hadoopconf.FromMap(nil).Reader())
	check.Equal(t, "enough", [3]bool{rules.Enough(1, 4), rules.Enough(1, 5), rules.Enough(0, 0)}, [3]bool{true, false, false})
}

func TestEachThresholdCanBeTurnedOff(t *testing.T) {
	const mib = 1 << 20
	const utilization, freeSpace = KeyPrefix + "disk-utilization-threshold.enabled", KeyPrefix + "disk-free-space-threshold.enabled"
	keys := map[string]string{KeyPrefix + "min-free-space-per-disk-mb": "3"}
	fullWith := func(freeMB int64) *Full {
		return Read(hadoopconf.FromMap(keys).Reader()).Check(Space{Free: freeMB * mib, Total: 100 * mib}, true)
	}
	keys[utilization] = "false"
	check.Equal(t, "full at 95%", fullWith(5), nil)
	check.Error(t, fullWith(2), nil, "free space below")
	check.Equal(t, "shortfall", fullWith(2).Shortfall, mib)
	keys[freeSpace] = "false"
	check.Equal(t, "full with neither", fullWith(0), nil)
	keys[utilization] = "true"
	check.Error(t, fullWith(2), nil, "used space above")
}

func TestOnlyMinusOneIsNeverDeleted(t *testing.T) {
	for value, want := range map[string]time.Duration{"": 0, "600": 10 * time.Minute, "-1": NeverDelete, "-2": 0} {
		r := hadoopconf.FromMap(map[string]string{DeleteDelayKey: value}).Reader()
		check.Equal(t, "the delay for "+value, ReadDeleteDelay(r), want)
		check.OK(t, r.Err())
	}
}
