package docker

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
)

// maxMounts bounds the mounts of each kind that a container may ask for.
const maxMounts = 1000

func (p Policy) chooseMounts(d *executor.Docker, env variables) error {
	asked, tmpfs := hadoopconf.SplitList(env.get(mountsEnv)), hadoopconf.SplitList(env.get(tmpfsEnv))
	if len(asked) > maxMounts || len(tmpfs) > maxMounts {
		return fmt.Errorf("%s and %s may each have at most %d mounts", mountsEnv, tmpfsEnv, maxMounts)
	}
	if err := checkTmpfs(tmpfs); err != nil {
		return fmt.Errorf("%s has %w", tmpfsEnv, err)
	}
	d.Mounts, d.Tmpfs = slices.Clone(p.defaultMounts), slices.Concat(p.defaultTmpfs, tmpfs)
	altered := len(tmpfs) > 0
	for _, text := range asked {
		m, ok := parseMount(text)
		if !ok {
			return fmt.Errorf("%s has %.200q; want SOURCE:/TARGET, and then perhaps :ro or :rw", mountsEnv, text)
		}
		if err := p.confine(&m); err != nil {
			return err
		}
		if !isInPlace(m) && mayHideGroups(m.Target) {
			return fmt.Errorf("%s has %.200q; only the node's own may be mounted there, since the engine looks up the user's groups in /etc/group", mountsEnv, text)
		}
		d.Mounts, altered = append(d.Mounts, m), altered || !isInPlace(m)
	}
	// A setuid program believes files such as /etc/passwd, and nobody vouches for what the job has put in their place.
	d.NoNewPrivileges = d.NoNewPrivileges || altered && !p.alwaysSetuid
	return nil
}

// isInPlace reports whether a mount shows what the node itself has at that path.
func isInPlace(m executor.Mount) bool { return m.Source == m.Target || m.Source == m.Target+"/" }

// mayHideGroups counts /proc, whose links lead back to the root.
func mayHideGroups(target string) bool {
	return target == "/etc" || target == "/etc/group" || strings.HasPrefix(target, "/proc/")
}

func isTarget(path string) bool {
	return filepath.IsAbs(path) && filepath.Clean(path) != "/" && !strings.Contains(path, ":")
}

func checkTmpfs(paths []string) error {
	for _, path := range paths {
		if !isTarget(path) {
			return fmt.Errorf("%.200q; want an absolute path", path)
		}
	}
	return nil
}

// parseMount reads SOURCE:TARGET[:MODE]. MODE is ro or rw, a kind of propagation, or one of each with a plus.
func parseMount(text string) (m executor.Mount, ok bool) {
	parts := strings.Split(text, ":")
	if len(parts) < 2 || len(parts) > 3 || parts[0] == "" || !isTarget(parts[1]) {
		return m, false
	}
	m.Target = filepath.Clean(parts[1])
	if filepath.IsAbs(parts[0]) {
		m.Source = parts[0] // not cleaned: ".." after a link is not its parent
	} else {
		m.Link = filepath.Clean(parts[0])
	}
	if len(parts) == 2 {
		return m, true
	}
	for option := range strings.SplitSeq(strings.ToLower(parts[2]), "+") {
		switch option {
		case "ro":
			m.ReadOnly = true
		case "slave", "rslave", "shared", "rshared": // no mount of the container's ever reaches the node
			m.Follows = true
		case "rw", "private", "rprivate":
		default:
			return m, false
		}
	}
	return m, true
}

// confine says where a mount's source must lie. Only the engine's supervisor can tell where it does.
func (p Policy) confine(m *executor.Mount) error {
	allowed, rule := p.readWrite, readWriteRule
	if m.ReadOnly {
		allowed, rule = slices.Concat(p.readOnly, p.readWrite), readOnlyRule
	}
	switch {
	case m.Link != "", slices.Contains(allowed, m.Source): // the container's own, or the operator's very choice
	case len(allowed) == 0:
		return notAllowed("mount of", m.Source, rule, nil)
	default:
		m.Within = allowed
	}
	return nil
}
