package master

import (
	"fmt"
	"slices"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

func TestPreemptionUsesNoRetries(t *testing.T) {
	f := newFaultyCluster("a:1")
	f.wanted = maxMishaps + 5
	f.end = func(api.Container) int {
		if len(f.runs[0]) < maxMishaps+5 {
			return api.ExitPreempted
		}
		return 0
	}
	f.run(t, Job{Tasks: 1})
	if started := int64(len(f.runs[0])); f.finish.Status != api.Succeeded || started != maxMishaps+6 || f.granted-started != f.wanted {
		t.Errorf("%+v; of %d grants, with %d wanted back, %d started", f.finish, f.granted, f.wanted, started)
	}
}

func TestPlacesAreAskedForAndTakenBack(t *testing.T) {
	env := resource.Resource{URL: "file:///env.zip", Type: resource.Archive, Timestamp: 1}
	job := Job{Tasks: maxAsks/MaxPlaces + 5, Strict: true, Places: []Place{{"/rack", true}}, Launch: api.Launch{Resources: []api.LocalResource{{Resource: env}}}}
	for i := range MaxPlaces - 1 {
		job.Places = append(job.Places, Place{Name: fmt.Sprint("host", i)})
	}
	f := newFaultyCluster("a:1")
	f.run(t, job)
	if f.finish.Status != api.Succeeded || f.largest > maxAsks+MaxPlaces || !slices.Equal(f.resources, []resource.Resource{env}) {
		t.Fatalf("%+v, with up to %d asks a request, and the resources %v", f.finish, f.largest, f.resources)
	}
	counts := map[string][]int{}
	for _, ask := range f.asked {
		if ask.Strict != (ask.Place == "/rack" || ask.Place == api.Anywhere) {
			t.Fatalf("got %+v", ask)
		}
		key := fmt.Sprint(ask.RequestID, " ", ask.Place)
		counts[key] = append(counts[key], ask.Count)
	}
	for key, got := range counts {
		if !slices.Equal(got, []int{1, 0}) || len(counts) != job.Tasks*(MaxPlaces+1) {
			t.Fatalf("of %d asks, %s had the counts %v", len(counts), key, got)
		}
	}
}
