package sandbox

import (
	"os"
	"strings"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

const adminEnvKey = nodeKey + "admin-env"

// readAdminEnv gives the variables that no container can override. A key of its own, for a value with
// commas, comes before the list. As in YARN, what is no NAME=value is passed over.
func readAdminEnv(conf *hadoopconf.Config) map[string]string {
	variables := map[string]string{}
	add := func(key, pair string) {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || !nodeapi.IsShellName(name) {
			conf.Warn(key, "%.100q is not NAME=value, and is passed over", pair)
			return
		}
		value = os.ExpandEnv(value)
		if value != "" {
			variables[name] = value
		}
	}
	for _, pair := range conf.StringsOr(adminEnvKey, "MALLOC_ARENA_MAX=$MALLOC_ARENA_MAX") {
		add(adminEnvKey, pair)
	}
	for _, key := range conf.Keys(adminEnvKey + ".") {
		add(key, strings.TrimPrefix(key, adminEnvKey+".")+"="+conf.Get(key))
	}
	return variables
}
