package scheduler

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

const (
	defaultRack = "/default-rack"
	tableKey    = "net.topology.table.file.name"
	scriptKey   = "net.topology.script.file.name"

	scriptTimeout = 10 * time.Second
	scriptsAtOnce = 8
)

// topology finds a host's rack in Hadoop's table, or else by Hadoop's script.
type topology struct {
	table   map[string]string
	script  string
	running *semaphore.Weighted
}

func readTopology(conf *hadoopconf.Config) (*topology, error) {
	t := &topology{table: map[string]string{}, script: conf.Get(scriptKey), running: semaphore.NewWeighted(scriptsAtOnce)}
	if t.script != "" {
		if _, err := exec.LookPath(t.script); err != nil {
			return nil, fmt.Errorf("%w: %w", conf.Invalid(scriptKey, "a program"), err)
		}
	}
	text, err := readList(conf, tableKey)
	for number, words := range wordsByLine(text) {
		if len(words) != 2 {
			return nil, fmt.Errorf("%s:%d: want a host and its rack, not %.200q", conf.Get(tableKey), number, words)
		}
		t.table[strings.ToLower(words[0])] = words[1]
	}
	return t, err
}

// resolve gives "" for a host that it does not know.
func (t *topology) resolve(ctx context.Context, host string) (string, error) {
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
		return "", fmt.Errorf("%s %s: %w", t.script, host, err)
	}
	if words := strings.Fields(string(out)); len(words) == 1 {
		return words[0], nil
	}
	return "", fmt.Errorf("%s %s printed %.200q, not one rack", t.script, host, out)
}
