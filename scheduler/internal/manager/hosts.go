package manager

import (
	"net"
	"strings"
	"time"
)

// excludedText takes a node's id.
const excludedText = "the include or exclude file keeps %s out; edit that, and send the resource manager SIGHUP"

// Hosts says which nodes may serve. Its keys are host names in lower case, addresses or node ids.
type Hosts struct {
	// Include, unless it is empty, names all that may.
	Include map[string]time.Duration
	// Exclude gives each the grace of its decommissioning.
	Exclude map[string]time.Duration
}

func (h Hosts) excludes(id, address string) (grace time.Duration, excluded bool) {
	id = strings.ToLower(id)
	host, _, _ := net.SplitHostPort(id) // checked at registration
	included := len(h.Include) == 0
	for _, name := range []string{id, host, address} {
		if grace, found := h.Exclude[name]; found {
			return grace, true
		}
		_, found := h.Include[name]
		included = included || found
	}
	return 0, !included
}
