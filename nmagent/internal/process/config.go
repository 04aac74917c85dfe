package process

import (
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

const (
	prefix       = "yarn.nodemanager."
	keyHierarchy = prefix + "linux-container-executor.cgroups.hierarchy"
)

type config struct {
	grace, killWait, interval time.Duration

	checkPhysical bool
	virtualRatio  float64 // 0: not checked

	hierarchy               string // empty: below the agent's own cgroup
	memoryCgroup, cpuCgroup bool
	swappiness              uint64
	cpuPercent              int64
	strictCPU               bool
}

// CheckConfig reports the values that Open would refuse.
func CheckConfig(conf *hadoopconf.Config) error {
	_, err := readConfig(conf)
	return err
}

func readConfig(conf *hadoopconf.Config) (config, error) {
	const ms = time.Millisecond
	r := conf.Reader()
	c := config{
		grace:         r.Duration(prefix+"sleep-delay-before-sigkill.ms", 250*ms, ms),
		killWait:      r.Duration(prefix+"process-kill-wait.ms", 5000*ms, ms),
		interval:      r.Duration(prefix+"container-monitor.interval-ms", r.Duration(prefix+"resource-monitor.interval-ms", 3000*ms, ms), ms),
		checkPhysical: r.Bool(prefix+"pmem-check-enabled", true),
		hierarchy:     conf.Get(keyHierarchy),
		cpuCgroup:     r.Bool(prefix+"resource.cpu.enabled", true),
		swappiness:    uint64(r.Int(prefix+"resource.memory.cgroups.swappiness", 0, 0, 100)),
		cpuPercent:    r.Int(prefix+"resource.percentage-physical-cpu-limit", 100, 1, 100),
		strictCPU:     r.Bool(prefix+"linux-container-executor.cgroups.strict-resource-usage", false),
	}
	c.memoryCgroup = r.Bool(prefix+"resource.memory.enabled", c.checkPhysical) && r.Bool(prefix+"resource.memory.enforced", true)
	if r.Bool(prefix+"vmem-check-enabled", false) {
		c.virtualRatio = r.Float(prefix+"vmem-pmem-ratio", 2.1, 1, 1e6)
	}
	if !r.Bool(prefix+"container-monitor.enabled", true) || c.interval <= 0 {
		c.interval, c.checkPhysical, c.virtualRatio = 0, false, 0
	}
	return c, r.Err()
}
