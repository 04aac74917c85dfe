// Package hostfiles reads Hadoop's files about hosts: the lists of those that may serve as nodes, and the
// table or script that gives each its rack.
package hostfiles

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

// The keys that name the two lists.
const (
	IncludeKey = "yarn.resourcemanager.nodes.include-path"
	ExcludeKey = "yarn.resourcemanager.nodes.exclude-path"
)

// ReloadLists is for an operator's reload, which can be refused. It takes no file that is unreadable or malformed.
func ReloadLists(conf *hadoopconf.Config) (manager.Hosts, error) {
	include, includeErr := readListFile(conf, IncludeKey).parse()
	exclude, excludeErr := readListFile(conf, ExcludeKey).parse()
	return manager.Hosts{Include: include, Exclude: exclude}, errors.Join(includeErr, excludeErr)
}

// ReadLists is for a resource manager that must start, or become active, even if a file cannot be read. The
// lists from before then hold. At the start there are none, and YARN too then turns both off.
func ReadLists(conf *hadoopconf.Config, before manager.Hosts) (manager.Hosts, error) {
	effect := "as in YARN neither list holds, and every node may join"
	if len(before.Include)+len(before.Exclude) > 0 {
		effect = "both lists stay as they were"
	}
	includeFile, excludeFile := readListFile(conf, IncludeKey), readListFile(conf, ExcludeKey)
	for _, file := range []listFile{includeFile, excludeFile} {
		if errors.As(file.err, new(*fs.PathError)) {
			conf.Warn(file.key, "it cannot be read, so until a SIGHUP finds the files, %s: %v", effect, file.err)
			return before, nil
		}
	}
	include, includeErr := includeFile.parseAsYarn()
	exclude, excludeErr := excludeFile.parseAsYarn()
	return manager.Hosts{Include: include, Exclude: exclude}, errors.Join(includeErr, excludeErr)
}

// listFile is the text of the file that key names, or why it could not be read.
type listFile struct {
	conf      *hadoopconf.Config
	key, text string
	err       error
}

func readListFile(conf *hadoopconf.Config, key string) listFile {
	text, err := readText(conf, key)
	return listFile{conf, key, text, err}
}

// parse takes names apart by white space or commas, or YARN's XML, which can give each a grace.
func (f listFile) parse() (hostList, error) {
	if f.err != nil {
		return nil, fmt.Errorf("%w: %w", f.conf.Invalid(f.key, "a readable file"), f.err)
	}
	if !strings.HasPrefix(strings.TrimSpace(f.text), "<") {
		return f.names(), nil
	}
	// The XML reader takes a path, since the file may declare its encoding and include others.
	root, err := hadoopconf.ReadTree(f.conf.Get(f.key), "", new(hadoopconf.FileSet))
	if err != nil {
		return nil, err
	}
	hosts := hostList{}
	return hosts, hosts.addBelow(root)
}

// parseAsYarn refuses broken XML only where YARN does: in an exclude file whose name ends in .xml.
func (f listFile) parseAsYarn() (hostList, error) {
	hosts, err := f.parse()
	strict := f.key == ExcludeKey && strings.HasSuffix(strings.ToLower(f.conf.Get(f.key)), ".xml")
	if err == nil || f.err != nil || strict {
		return hosts, err
	}
	f.conf.Warn(f.key, "as in YARN, it is taken for a list of names: %v", err)
	return f.names(), nil
}

func (f listFile) names() hostList {
	hosts := hostList{}
	hosts.add(f.text, 0)
	return hosts
}

// hostList has each host's grace.
type hostList map[string]time.Duration

func (l hostList) add(names string, grace time.Duration) {
	for _, words := range wordsByLine(strings.ReplaceAll(strings.ToLower(names), ",", " ")) {
		for _, name := range words {
			l[name] = grace
		}
	}
}

// addBelow finds each <host> at any depth, as Hadoop does.
func (l hostList) addBelow(parent *hadoopconf.Element) error {
	for _, child := range parent.Children {
		add := l.addBelow
		if child.Name == "host" {
			add = l.addHost
		}
		if err := add(child); err != nil {
			return err
		}
	}
	return nil
}

func (l hostList) addHost(host *hadoopconf.Element) error {
	fields := map[string]string{}
	for _, e := range slices.Backward(host.Children) { // the first of a name counts
		fields[e.Name] = strings.TrimSpace(e.Text)
	}
	switch seconds, err := strconv.ParseInt(cmp.Or(fields["timeout"], "0"), 10, 32); {
	case err != nil:
		return fmt.Errorf("%s: <timeout> is %.100q; want whole seconds, or -1 for no limit", host.Origin, fields["timeout"])
	case seconds < 0:
		l.add(fields["name"], manager.MaxGrace)
	default:
		l.add(fields["name"], time.Duration(seconds)*time.Second)
	}
	return nil
}

// readText gives the text of the file that key names, if it names one.
func readText(conf *hadoopconf.Config, key string) (string, error) {
	if conf.Get(key) == "" {
		return "", nil
	}
	return hadoopconf.ReadTextFile(conf.Get(key))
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
