package manager

import (
	"slices"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// These bound the URLs that an application's record keeps.
const (
	maxNotedResources = 100
	maxNotedBytes     = 16 << 10
)

// noteResources keeps their URLs, since the nodes forget what an application held once it has ended. They are
// stored with the record's next change.
func (a *app) noteResources(resources []resource.Resource) {
	room := maxNotedBytes
	for _, url := range a.Resources {
		room -= len(url)
	}
	for _, r := range resources[:min(len(resources), maxNotedResources)] {
		location, err := r.Location()
		if err != nil {
			continue
		}
		url := location.String()
		if len(a.Resources) < maxNotedResources && len(url) <= room && !slices.Contains(a.Resources, url) {
			a.Resources = append(a.Resources, url)
			room -= len(url)
		}
	}
}

// Resources gives the URLs of those that an application was submitted with, or that its master has named.
func (m *Manager) Resources(id api.AppID) []string {
	return read(m, func() []string {
		if a := m.apps[id]; a != nil {
			return slices.Clone(a.Resources)
		}
		return nil
	})
}
