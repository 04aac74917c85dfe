package scheduler

import (
	"errors"
	"fmt"
	"os"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/internal/simulate"
)

// Simulation is how a workload has fared.
type Simulation = simulate.Result

// Simulate runs the workload in a file, or on standard input for "-", as a resource manager with this
// configuration would. It fails for a configuration that would stop one, but needs none of its secrets.
func Simulate(conf *hadoopconf.Config, path string, warn func(...string)) (result Simulation, err error) {
	conf = conf.WarningTo(func(text string) { warn(text) })
	rules, err := dryRun(conf, withoutClosedSecrets(conf))
	if errors.Is(err, httpd.ErrOpenAddress) {
		// Nearly every stock cluster's files have such an address, and the daemon's --listen overrides it.
		warn("the resource manager would not start: " + err.Error())
	} else if err != nil {
		return result, err
	}
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return result, fmt.Errorf("workload: %w", err)
		}
		defer file.Close()
	}
	workload, err := simulate.Parse(file)
	if err == nil {
		result, err = simulate.Run(rules.config.Core, workload, account.GroupNames)
	}
	if err != nil {
		return result, fmt.Errorf("workload %s: %w", path, err)
	}
	if result.Stop == simulate.Unsettled {
		warn(fmt.Sprintf("the allocations do not settle; stopped after %d preemptions", result.Total.Preemptions))
	}
	return result, nil
}
