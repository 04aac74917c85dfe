package hadooptest

import (
	"context"
	"fmt"
	"html"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// installPlugin builds the jar. The lock is for test packages that start at the same time.
func (c *Cluster) installPlugin() error {
	root := filepath.Join(filepath.Dir(c.script), "..", "..")
	build := exec.CommandContext(context.Background(), "flock", "-o", c.script, "make", "-C", root, "plugin")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("make plugin: %w\n%s", err, output)
	}
	c.opts.NodeManagerJars = append(slices.Clone(c.opts.NodeManagerJars), filepath.Join(root, "bin", "yarnfs-hadoop.jar"))
	// go test keys its cached results on the files that a test looks at.
	return filepath.Walk(filepath.Join(root, "nmagent", "hadoop", "src"), func(_ string, _ fs.FileInfo, err error) error { return err })
}

// Socket is where the plug-in of nodemanager1, nodemanager2 and so on looks for its mount.
func (c *Cluster) Socket(n int) string { return c.socket(NodeManager(n)) }

func (c *Cluster) socket(daemon string) string { return filepath.Join(c.Dir, daemon+".sock") }

// PluginFile is a NodeManager's yarnfs-site.xml.
func (c *Cluster) PluginFile(n int) string {
	return filepath.Join(c.ConfDir, NodeManager(n), "yarnfs-site.xml")
}

// SetPluginKeys replaces PluginFile. The plug-in reads it some time later.
func (c *Cluster) SetPluginKeys(n int, keys map[string]string) error {
	var text strings.Builder
	for key, value := range keys {
		fmt.Fprintf(&text, "  <property><name>%s</name><value>%s</value></property>\n", key, html.EscapeString(value))
	}
	draft := c.PluginFile(n) + ".new"
	if err := os.WriteFile(draft, []byte("<configuration>\n"+text.String()+"</configuration>\n"), 0o644); err != nil {
		return err
	}
	return os.Rename(draft, c.PluginFile(n))
}

// PluginCounters returns the numbers on a NodeManager's JMX page for the plug-in.
func (c *Cluster) PluginCounters(n int) (map[string]int64, error) {
	time.Sleep(3 * metricsPeriod)
	bean, err := readBean(c.nodeManagerWeb(n), "NodeManager,name=Yarnfs")
	counters := map[string]int64{}
	for name, value := range bean {
		if number, ok := value.(float64); ok {
			counters[name] = int64(number)
		}
	}
	return counters, err
}
