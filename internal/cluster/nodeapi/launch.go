package nodeapi

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/lazyregexp"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// The node's own files in a working directory, by YARN's names.
const (
	ScriptFile = "launch_container.sh"
	TokenFile  = "container_tokens"
)

const (
	maxKept      = 10_000
	maxVariables = 10_000
	maxPathBytes = 4096
)

var variableName = lazyregexp.New(`^[A-Za-z_]\w*$`)

// IsShellName reports whether a shell can export a variable of this name.
func IsShellName(name string) bool { return variableName().MatchString(name) }

// CheckLaunch refuses what could never start. The resource manager asks at submission, and a node at each start.
func CheckLaunch(l *api.Launch) error {
	hasNUL := func(text string) bool { return strings.ContainsRune(text, 0) }
	switch {
	case (len(l.Command) == 0) == (strings.TrimSpace(l.Shell) == ""):
		return errors.New("a launch needs one of command and shell")
	case hasNUL(l.Shell) || slices.ContainsFunc(l.Command, hasNUL):
		return errors.New("the command has a NUL byte")
	case !slices.Contains([]resource.Fill{"", resource.FillBackground, resource.FillNone, resource.FillEager}, l.Fill):
		return fmt.Errorf("the fill %.80q is not background, none or eager", l.Fill)
	case len(l.Tokens) > control.MaxTokenBytes:
		return fmt.Errorf("the Hadoop tokens are over the limit of %d KiB", control.MaxTokenBytes>>10)
	case len(l.Keep) > maxKept:
		return fmt.Errorf("a launch may keep at most %d paths, and this one keeps %d", maxKept, len(l.Keep))
	case len(l.Env) > maxVariables:
		return fmt.Errorf("a launch may set at most %d variables, and this one sets %d", maxVariables, len(l.Env))
	}
	for name, value := range l.Env {
		if name == "" || strings.Contains(name, "=") || hasNUL(name) || l.Shell != "" && !IsShellName(name) {
			return fmt.Errorf("%.80q cannot be the name of an environment variable", name)
		} else if hasNUL(value) {
			return fmt.Errorf("the value of %.80q has a NUL byte", name)
		}
	}
	for _, name := range l.Keep {
		if !filepath.IsLocal(name) || hasNUL(name) || len(name) > maxPathBytes {
			return fmt.Errorf("%.200q cannot be kept: it must be a relative path inside the working directory", name)
		}
	}
	return CheckResources(l.Resources)
}

// CheckResources refuses what could not be linked into one working directory.
func CheckResources(list []api.LocalResource) error {
	if len(list) > resource.MaxPerLease {
		return fmt.Errorf("a container may have at most %d resources, and this one has %d; pack them in an archive", resource.MaxPerLease, len(list))
	}
	for _, r := range list {
		if err := r.Validate(); err != nil {
			return err
		}
		if top, _, _ := strings.Cut(path.Clean(r.LinkName()), "/"); top == ScriptFile || top == TokenFile {
			return fmt.Errorf("resource %q: the name %s is the node's own; give it another #name", r.URL, top)
		}
	}
	return workdir.Check(Bare(list))
}

// Bare gives the resources without the fields that only the cluster uses.
func Bare(list []api.LocalResource) []resource.Resource {
	resources := make([]resource.Resource, len(list))
	for i, r := range list {
		resources[i] = r.Resource
	}
	return resources
}
