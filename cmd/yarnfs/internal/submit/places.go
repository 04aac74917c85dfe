package submit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/master"
)

// places turns a request's hosts and racks into YARN's asks, in which a host needs its rack too.
// A host or rack that matches no node is returned in unknown.
func (r Request) places(nodes []api.Node) (places []master.Place, unknown []string, err error) {
	racksOf, racks := map[string][]string{}, map[string]bool{}
	for _, n := range nodes {
		host := strings.ToLower(n.Host)
		racksOf[host], racks[n.Rack] = append(racksOf[host], n.Rack), true
	}
	strict := map[string]bool{}
	for _, host := range r.Hosts {
		if host = strings.ToLower(strings.TrimSpace(host)); racksOf[host] == nil {
			unknown = append(unknown, fmt.Sprintf("the host %.300q", host))
			continue
		}
		strict[host] = false
		for _, rack := range racksOf[host] {
			strict[rack] = r.Strict
		}
	}
	for _, rack := range r.Racks {
		rack = "/" + strings.TrimPrefix(strings.TrimSpace(rack), "/")
		if racks[rack] {
			strict[rack] = false
		} else {
			unknown = append(unknown, fmt.Sprintf("the rack %.300q", rack))
		}
	}
	switch {
	case r.Strict && len(unknown) > 0:
		return nil, nil, fmt.Errorf("no node has %s; see `yarnfs nodes`, where a host is an id without its port", strings.Join(unknown, " or "))
	case len(strict) > master.MaxPlaces:
		return nil, nil, fmt.Errorf("a job may name %d places, and these hosts with their racks make %d; name racks instead", master.MaxPlaces, len(strict))
	}
	for _, name := range slices.Sorted(maps.Keys(strict)) {
		places = append(places, master.Place{Name: name, Strict: strict[name]})
	}
	return places, unknown, nil
}
