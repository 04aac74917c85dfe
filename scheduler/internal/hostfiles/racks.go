package hostfiles

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// The keys that name Hadoop's two sources of racks.
const (
	TableKey  = "net.topology.table.file.name"
	ScriptKey = "net.topology.script.file.name"
)

const (
	mappingKey = "net.topology.node.switch.mapping.impl"

	scriptTimeout = 10 * time.Second
	scriptsAtOnce = 8
)

// Topology finds a host's rack in Hadoop's table, or else by Hadoop's script.
type Topology struct {
	table   map[string]string
	script  string
	running *semaphore.Weighted
}

// ReadTopology refuses nothing. As in Hadoop, a host whose rack cannot be found is on the default one.
func ReadTopology(conf *hadoopconf.Config) *Topology {
	t := &Topology{running: semaphore.NewWeighted(scriptsAtOnce)}
	class := conf.Get(mappingKey)
	byTable, byScript := strings.HasSuffix(class, "TableMapping"), strings.Contains(class, "ScriptBasedMapping")
	if class != "" && !byTable && !byScript {
		conf.Warn(mappingKey, "that class is not asked: racks come from %s and %s", TableKey, ScriptKey)
	}
	if !byScript {
		t.table = readRackTable(conf)
	} else if conf.Get(TableKey) != "" {
		conf.Warn(TableKey, "as in Hadoop, it has no effect beside %s=%s", mappingKey, class)
	}
	if !byTable {
		t.script = conf.Get(ScriptKey)
	} else if conf.Get(ScriptKey) != "" {
		conf.Warn(ScriptKey, "as in Hadoop, it has no effect beside %s=%s", mappingKey, class)
	}
	if _, err := exec.LookPath(t.script); t.script != "" && err != nil {
		conf.Warn(ScriptKey, "it cannot be run, so until it can, it gives no node a rack: %v", err)
	}
	return t
}

func readRackTable(conf *hadoopconf.Config) map[string]string {
	text, err := readText(conf, TableKey)
	if err != nil {
		conf.Warn(TableKey, "it cannot be read, so it gives no node a rack: %v", err)
	}
	table := map[string]string{}
	var wrong []int
	for number, words := range wordsByLine(text) {
		if len(words) == 2 {
			table[strings.ToLower(words[0])] = words[1]
		} else {
			wrong = append(wrong, number)
		}
	}
	if len(wrong) > 0 {
		conf.Warn(TableKey, "a line that is not a host and its rack is passed over; there are %d, and the first is line %d", len(wrong), wrong[0])
	}
	return table
}

// Rack gives "" for a host that it does not know.
func (t *Topology) Rack(ctx context.Context, host string) (string, error) {
	if rack := t.table[strings.ToLower(host)]; rack != "" || len(t.table) == 0 && t.script == "" {
		return rack, nil
	}
	if err := t.running.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer t.running.Release(1)
	ctx, cancel := context.WithTimeout(ctx, scriptTimeout)
	defer cancel()
	// Hadoop looks up the address where a name has one, so that is what tables and scripts expect.
	if addresses, err := net.DefaultResolver.LookupIP(ctx, "ip4", host); err == nil {
		host = addresses[0].String()
	}
	if rack := t.table[host]; rack != "" || t.script == "" {
		return rack, nil
	}
	cmd := exec.CommandContext(ctx, t.script, host)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", t.script, host, scriptFailure(ctx, err))
	}
	if words := strings.Fields(string(out)); len(words) == 1 {
		return words[0], nil
	}
	return "", fmt.Errorf("%s %s printed %.200q, not one rack", t.script, host, out)
}

// scriptFailure adds the cause to an error that has only the script's exit status.
func scriptFailure(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("it gave no answer within %v", scriptTimeout)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return fmt.Errorf("%w: %.500s", err, bytes.TrimSpace(exit.Stderr))
	}
	return err
}
