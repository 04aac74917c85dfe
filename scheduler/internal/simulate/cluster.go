package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

type node struct {
	host, rack string
	cache      cache
}

func hostName(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
func rackName(text string) string { return "/" + strings.TrimPrefix(strings.TrimSpace(text), "/") }

func (s *simulation) addNodes(kinds []Nodes) error {
	for i, kind := range kinds {
		for j := range kind.Count {
			n := &node{host: hostName(kind.Host), rack: rackName(cmp.Or(kind.Rack, "default-rack")), cache: cache{limit: kind.CacheMB << 20}}
			if kind.Host == "" {
				n.host = "node" + strconv.Itoa(len(s.nodes)+1)
			} else if kind.Count > 1 {
				n.host += strconv.Itoa(j + 1)
			}
			if kind.Racks > 1 {
				n.rack = rackName(cmp.Or(kind.Rack, "rack")) + strconv.Itoa(j%kind.Racks+1)
			}
			if s.nodes[n.host] != nil {
				return fmt.Errorf("nodes[%d]: an earlier node is named %q too", i, n.host)
			}
			s.nodes[n.host], s.racks[n.rack] = n, true
			s.core.SetNode(core.Node{ID: n.host, Host: n.host, Rack: n.rack, Total: api.Size{MemoryMB: kind.MemoryMB, VCores: kind.VCores}})
		}
	}
	return nil
}

// asks names an application's hosts, their racks and anywhere, as a master does. They lack a count.
func (s *simulation) asks(spec *Apps) ([]api.Ask, error) {
	size := api.Size{MemoryMB: spec.MemoryMB, VCores: spec.VCores}
	if len(spec.Hosts)+len(spec.Racks) == 0 {
		return []api.Ask{{Place: api.Anywhere, Size: size, Strict: spec.Strict}}, nil
	}
	strict := map[string]bool{api.Anywhere: spec.Strict}
	for _, host := range spec.Hosts {
		n := s.nodes[hostName(host)]
		if n == nil {
			return nil, fmt.Errorf("hosts: no node is named %.100q", host)
		}
		strict[n.host], strict[n.rack] = false, spec.Strict
	}
	for _, rack := range spec.Racks {
		if !s.racks[rackName(rack)] {
			return nil, fmt.Errorf("racks: no node is in %.100q", rack)
		}
		strict[rackName(rack)] = false
	}
	var asks []api.Ask
	for _, place := range slices.Sorted(maps.Keys(strict)) {
		asks = append(asks, api.Ask{Place: place, Size: size, Strict: strict[place]})
	}
	return asks, nil
}

// useCache makes a change to a node's cache, which the core learns of before it next decides.
func (s *simulation) useCache(host string, use func(*cache)) {
	n := s.nodes[host]
	listed := n.cache.changed
	use(&n.cache)
	if n.cache.changed && !listed {
		s.unreported = append(s.unreported, n)
	}
}

func (s *simulation) reportCaches() {
	for _, n := range s.unreported {
		s.core.SetInventory(n.host, n.cache.summary())
		n.cache.changed = false
	}
	s.unreported = s.unreported[:0]
}
