package hadooptest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// StartYARN adds stock YARN to a cluster that was started without Options.NodeManagers.
func (c *Cluster) StartYARN(nodeManagers int) error {
	_, err := c.run("yarn", strconv.Itoa(nodeManagers))
	return err
}

// PID is the process id of a running daemon, such as nodemanager1.
func (c *Cluster) PID(name string) (int, error) {
	text, err := os.ReadFile(filepath.Join(c.Dir, name+".pid"))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// ResourceManagerURL serves stock YARN's /ws/v1/cluster, with Options.NodeManagers.
func (c *Cluster) ResourceManagerURL() string {
	return "http://" + address(daemonHost, c.port+resourceManagerWebPort)
}

// NodeManagerURL serves /ws/v1/node of nodemanager1, nodemanager2 and so on.
func (c *Cluster) NodeManagerURL(n int) string {
	return "http://" + c.nodeManagerWeb(n)
}

// NodeManagerDir holds the folders local and logs of nodemanager1, nodemanager2 and so on.
func (c *Cluster) NodeManagerDir(n int) string { return filepath.Join(c.Dir, "data", NodeManager(n)) }

// NodeManager is the daemon's name.
func NodeManager(n int) string { return "nodemanager" + strconv.Itoa(n) }

func (c *Cluster) nodeManagerWeb(n int) string {
	return address(daemonHost, c.port+nodeManagerWebPorts+n*portsPerNodeManager)
}

// YarnResource is a resource for YarnRun or a Master. Type and Visibility are YARN's words, such as ARCHIVE and PUBLIC.
type YarnResource struct {
	URL, Link, Type, Visibility string
	// Timestamp and Size, if set, are what a Master declares in place of the source's present ones.
	Timestamp, Size int64
}

// YarnResult is how a command fared on stock YARN.
type YarnResult struct {
	// Output has both of its streams.
	Output   string
	ExitCode int
	// Localization is the NodeManager's own count.
	Localization time.Duration
	// Start and Total go from the submission to the command's start and end. They leave out the start
	// of the client's JVM.
	Start, Total time.Duration
}

// YarnRun runs a bash command on stock YARN, as an application's master. A container that cannot be
// launched gives an error with YARN's diagnostics.
func (c *Cluster) YarnRun(command string, resources ...YarnResource) (YarnResult, error) {
	var args []string
	for _, r := range resources {
		args = append(args, r.URL+"#"+r.Link, r.Type, r.Visibility)
	}
	text, err := c.Java("YarnRun", append(args, command)...)
	if err != nil {
		return YarnResult{}, err
	}
	end := max(strings.LastIndex(text, "\nexit="), 0)
	r := YarnResult{Output: text[:end]}
	_, err = fmt.Sscanf(text[end:], "\nexit=%d localization_ms=%d start_ms=%d total_ms=%d", &r.ExitCode, &r.Localization, &r.Start, &r.Total)
	if err != nil {
		return YarnResult{}, fmt.Errorf("YarnRun printed %q: %w", text, err)
	}
	r.Localization, r.Start, r.Total = r.Localization*time.Millisecond, r.Start*time.Millisecond, r.Total*time.Millisecond
	return r, nil
}
