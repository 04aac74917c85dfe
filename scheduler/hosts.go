package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

const (
	includeKey = "yarn.resourcemanager.nodes.include-path"
	excludeKey = "yarn.resourcemanager.nodes.exclude-path"

	// endlessGrace stands for YARN's timeout of -1.
	endlessGrace = 365 * 24 * time.Hour
)

func readHosts(conf *hadoopconf.Config) (manager.Hosts, error) {
	include, includeErr := readHostFile(conf, includeKey)
	exclude, excludeErr := readHostFile(conf, excludeKey)
	return manager.Hosts{Include: include, Exclude: exclude}, errors.Join(includeErr, excludeErr)
}

// readHostFile reads names apart by white space or commas, or YARN's XML, which can give each a grace.
func readHostFile(conf *hadoopconf.Config, key string) (map[string]time.Duration, error) {
	text, err := readList(conf, key)
	if err != nil {
		return nil, err
	}
	hosts := map[string]time.Duration{}
	add := func(names string, grace time.Duration) {
		for _, words := range wordsByLine(strings.ReplaceAll(strings.ToLower(names), ",", " ")) {
			for _, name := range words {
				hosts[name] = grace
			}
		}
	}
	if !strings.HasPrefix(strings.TrimSpace(text), "<") {
		add(text, 0)
		return hosts, nil
	}
	file, err := hadoopconf.ReadTree(conf.Get(key), "hosts", new(hadoopconf.FileSet))
	if err != nil {
		return nil, err
	}
	for _, host := range file.Children {
		if host.Name != "host" {
			continue
		}
		fields := map[string]string{}
		for _, e := range host.Children {
			fields[e.Name] = strings.TrimSpace(e.Text)
		}
		switch seconds, err := strconv.ParseInt(cmp.Or(fields["timeout"], "0"), 10, 32); {
		case err != nil:
			return nil, fmt.Errorf("%s: <timeout> is %.100q; want whole seconds, or -1 for no limit", host.Origin, fields["timeout"])
		case seconds < 0:
			add(fields["name"], endlessGrace)
		default:
			add(fields["name"], time.Duration(seconds)*time.Second)
		}
	}
	return hosts, nil
}

// readList gives the text of the file that key names, if it names one.
func readList(conf *hadoopconf.Config, key string) (string, error) {
	if conf.Get(key) == "" {
		return "", nil
	}
	text, err := hadoopconf.ReadTextFile(conf.Get(key))
	if err != nil {
		return "", fmt.Errorf("%w: %w", conf.Invalid(key, "a readable file"), err)
	}
	return text, nil
}

// wordsByLine passes over comments and empty lines, and counts lines from 1.
func wordsByLine(text string) iter.Seq2[int, []string] {
	return func(yield func(int, []string) bool) {
		for i, line := range strings.Split(text, "\n") {
			line, _, _ = strings.Cut(line, "#")
			if words := strings.Fields(line); len(words) > 0 && !yield(i+1, words) {
				return
			}
		}
	}
}
