package submit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/master"
)

func TestPlaces(t *testing.T) {
	nodes := []api.Node{{Host: "A", Rack: "/r1"}, {Host: "b", Rack: "/r2"}}
	var many []string
	for i := range master.MaxPlaces {
		many = append(many, fmt.Sprint("h", i))
		nodes = append(nodes, api.Node{Host: many[i], Rack: "/r3"})
	}
	strict := master.Job{Strict: true}
	for want, r := range map[string]Request{
		"[{/r1 false} {a false}] [] <nil>":             {Hosts: []string{"a", " A "}},
		"[{/r1 true} {a false}] [] <nil>":              {Hosts: []string{"a"}, Job: strict},
		"[{/r1 true} {/r2 false} {a false} {b false}]": {Hosts: []string{"a", "b"}, Racks: []string{"r2"}, Job: strict},
		`[{/r2 false}] [the host "c"] <nil>`:           {Hosts: []string{"c"}, Racks: []string{"/r2"}},
		`no node has the host "c" or the rack "/r9"`:   {Hosts: []string{"c"}, Racks: []string{"r9"}, Job: strict},
		"make 97; name racks":                          {Hosts: many},
	} {
		if got := fmt.Sprintln(r.places(nodes)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
