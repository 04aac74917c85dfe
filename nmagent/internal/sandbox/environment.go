package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// addOpens is what YARN gives Java 17. The first option lets older versions pass over the rest.
const addOpens = "-XX:+IgnoreUnrecognizedVMOptions --add-opens=java.base/java.lang=ALL-UNNAMED " +
	"--add-exports=java.base/sun.net.dns=ALL-UNNAMED --add-exports=java.base/sun.net.util=ALL-UNNAMED"

var (
	bracedName = regexp.MustCompile(`\{\{([A-Za-z_]\w*)\}\}`)
	reference  = regexp.MustCompile(`\$\{?([A-Za-z_]\w*)`)
)

// forcedVariables are those that a container cannot set for itself. localDirs have the application's folder.
func (b *Builder) forcedVariables(c *Container, localDirs []string) map[string]string {
	var appDirs, userDirs []string
	for _, dir := range localDirs {
		appDirs = append(appDirs, AppDir(dir, c.User, c.app()))
		userDirs = append(userDirs, userDir(dir, c.User)+"/")
	}
	host, port, _ := net.SplitHostPort(b.NodeID)
	forced := map[string]string{
		"CONTAINER_ID": string(c.ID), "NM_HOST": host, "NM_PORT": port, "NM_HTTP_PORT": port,
		"LOCAL_DIRS": strings.Join(appDirs, ","), "LOCAL_USER_DIRS": strings.Join(userDirs, ","), "LOG_DIRS": c.LogDir,
		"USER": c.User, "LOGNAME": c.User, "HOME": b.home, "PWD": c.path(),
		api.RMEnv: b.RM.Active(), api.NodeEnv: b.NodeURL, api.BinaryEnv: b.Binary, api.CAFileEnv: b.CAFile,
		api.AppTokenEnv: c.AppToken, api.MasterTokenEnv: c.MasterToken,
		control.LeaseEnv: string(c.ID),
	}
	if group := b.RM.URLs(); len(group) > 1 {
		forced[api.RMGroupEnv] = strings.Join(group, ",")
	}
	if len(c.Launch.Tokens) > 0 {
		forced["HADOOP_TOKEN_FILE_LOCATION"] = filepath.Join(c.path(), nodeapi.TokenFile)
	}
	maps.DeleteFunc(forced, func(_, value string) bool { return value == "" })
	maps.Copy(forced, b.admin)
	return forced
}

// environment is what the node adds to a container's own variables. Where a name is in several, forced
// comes first, then the container's own, then inherited.
type environment struct {
	inherited, forced map[string]string
	classPath         []string
	logDir            string
}

func assignments(layers ...map[string]string) (list []string) {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		list = append(list, name+"="+merged[name])
	}
	return list
}

// list gives the variables of a container that has no shell.
func (e environment) list(own map[string]string) []string {
	extended := map[string]string{}
	if len(e.classPath) > 0 {
		extended["CLASSPATH"] = strings.Join(e.classPath, ":")
		if rest := cmp.Or(e.forced["CLASSPATH"], own["CLASSPATH"], e.inherited["CLASSPATH"]); rest != "" {
			extended["CLASSPATH"] += ":" + rest
		}
	}
	return assignments(e.inherited, own, e.forced, extended)
}

// base gives the variables that script starts with.
func (e environment) base() []string { return assignments(e.inherited, e.forced) }

// script is YARN's launch_container.sh: bash expands each value, after the variables that it names.
// Unlike under YARN, the command is evaluated once and not twice. Of {{...}} only {{NAME}} is replaced, so that
// JSON in a command survives.
func (e environment) script(command string, own map[string]string) string {
	placeholders := strings.NewReplacer("<LOG_DIR>", e.logDir, "<CPS>", ":", "<ADD_OPENS>", addOpens)
	expand := func(text string) string { return placeholders.Replace(bracedName.ReplaceAllString(text, "$${${1}}")) }
	var text strings.Builder
	text.WriteString("set -o pipefail -e\nexport JVM_PID=$$\n")
	written := map[string]bool{}
	var export func(name string)
	export = func(name string) {
		value, set := own[name]
		if _, forced := e.forced[name]; forced || !set || written[name] {
			return
		}
		written[name] = true
		value = expand(value)
		for _, named := range reference.FindAllStringSubmatch(value, -1) {
			export(named[1])
		}
		fmt.Fprintf(&text, "export %s=\"%s\"\n", name, value)
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		export(name)
	}
	if len(e.classPath) > 0 {
		fmt.Fprintf(&text, "export CLASSPATH=%s\"${CLASSPATH:+:$CLASSPATH}\"\n", quote(strings.Join(e.classPath, ":")))
	}
	fmt.Fprintf(&text, "exec /bin/bash -c %s\n", quote(expand(command)))
	return text.String()
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
