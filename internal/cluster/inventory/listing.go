package inventory

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
)

const (
	// ListPath is the node's route for a Listing, below api.Prefix.
	ListPath = "/cache"
	// MaxListed is how many copies a Listing may name.
	MaxListed = 1000
)

// Listing is the part of one node's cache that a user may see and has asked for.
type Listing struct {
	// Sums covers the copies that are left out of Largest too.
	Sums
	Largest []Copy `json:"largest"`
	// ChargedBytes and TargetBytes are of the whole cache.
	ChargedBytes int64 `json:"charged_bytes"`
	TargetBytes  int64 `json:"target_bytes"`
	// BadDisks counts the local dirs that are not good, by their states.
	BadDisks map[string]int `json:"bad_disks,omitempty"`
	// Repairs, UnstoredBytes and ReusedBytes are those of resource.Totals.
	Repairs       int64 `json:"repairs"`
	UnstoredBytes int64 `json:"unstored_bytes"`
	ReusedBytes   int64 `json:"reused_bytes"`
}

// SetTotals fills in what is said of the whole cache.
func (l *Listing) SetTotals(t resource.Totals) {
	l.ChargedBytes, l.TargetBytes = t.ChargedBytes, t.TargetBytes
	l.Repairs, l.UnstoredBytes, l.ReusedBytes = t.Repairs, t.UnstoredBytes, t.ReusedBytes
	l.BadDisks = map[string]int{}
	for _, d := range t.Disks {
		if d.State != "good" {
			l.BadDisks[d.State]++
		}
	}
}

// Sums adds copies up, in unpacked bytes.
type Sums struct {
	Copies        int   `json:"copies"`
	Size          int64 `json:"size"`
	ResidentBytes int64 `json:"resident_bytes"`
	// SavedBytes is what stock YARN would have written, and the nodes have not.
	// For each partial copy it is the unpacked size, less what is resident and less the start pack. So it is not
	// network traffic, which is compressed. Reuse does not count, since YARN caches too.
	SavedBytes int64 `json:"saved_bytes"`
}

// Add takes other in.
func (s *Sums) Add(other Sums) {
	s.Copies += other.Copies
	s.Size += other.Size
	s.ResidentBytes += other.ResidentBytes
	s.SavedBytes += other.SavedBytes
}

// Copy is a resource on one node.
type Copy struct {
	Sums
	// ID is the node's name for the copy. Key is the same on every node.
	ID           uint64              `json:"id"`
	Key          string              `json:"key"`
	URL          string              `json:"url"`
	Visibility   resource.Visibility `json:"visibility"`
	User         string              `json:"user,omitempty"`
	App          string              `json:"app,omitempty"`
	State        resource.State      `json:"state"`
	SourceSize   int64               `json:"source_size"`
	Leases       int                 `json:"leases"`
	LastUsed     time.Time           `json:"last_used"`
	BlockedReads int                 `json:"blocked_reads,omitempty"`
	LastError    string              `json:"last_error,omitempty"`
	// Apps names, in order, the applications whose leases hold the copy: the user's own, or all for an
	// administrator. A name need not be an application of the cluster, since `yarnfs run --app` takes any.
	Apps []string `json:"apps,omitempty"`
	// Map is given only where one key is asked for.
	Map resource.Map `json:"map,omitempty"`
}

// Query narrows a Listing. An empty Key, URLPart or App takes all.
type Query struct {
	Key, URLPart string
	// App takes the copies that this application holds now, and those that are for it alone.
	App   string
	Limit int
	// User sees the public resources and their own, and an Admin all.
	User  string
	Admin bool
}

// Sees reports whether the user may know of a resource.
func (q Query) Sees(s resource.Status) bool {
	return q.Admin || s.Visibility == resource.Public || s.User == q.User
}

// List takes a mount's lists of resources and leases.
func List(all []resource.Status, leases []resource.Holding, q Query) Listing {
	l, part := Listing{Largest: []Copy{}}, strings.ToLower(q.URLPart)
	holders := q.holders(leases)
	for _, s := range all {
		if !q.Sees(s) || !mentions(s.URL, part) {
			continue
		}
		c := copyOf(s)
		c.Apps = slices.Compact(slices.Sorted(slices.Values(holders[s.ID])))
		ofApp := q.App == "" || q.App == c.App || slices.Contains(c.Apps, q.App)
		if ofApp && (q.Key == "" || q.Key == c.Key) {
			l.Add(c.Sums)
			l.Largest = append(l.Largest, c)
		}
	}
	// Equal sizes go by key, so that nodes with the same resources cut their lists at the same one.
	slices.SortFunc(l.Largest, func(a, b Copy) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Key, b.Key)) })
	l.Largest = l.Largest[:min(len(l.Largest), q.Limit)]
	return l
}

// mentions finds a part, in lower case, of a URL as it is written or as a person reads it.
func mentions(location, part string) bool {
	return strings.Contains(strings.ToLower(location), part) || strings.Contains(strings.ToLower(Readable(location)), part)
}

// Readable undoes a URL's escapes.
func Readable(location string) string {
	text, err := url.PathUnescape(location)
	if err != nil {
		return location
	}
	return text
}

// holders gives, by resource id, the application of each lease that the user may know of.
func (q Query) holders(leases []resource.Holding) map[uint64][]string {
	apps := map[uint64][]string{}
	for _, lease := range leases {
		if lease.App == "" || !q.Admin && lease.User != q.User {
			continue
		}
		for _, id := range lease.Resources {
			apps[id] = append(apps[id], lease.App)
		}
	}
	return apps
}

func copyOf(s resource.Status) Copy {
	c := Copy{
		Sums: Sums{Copies: 1, Size: s.Size, ResidentBytes: s.ResidentBytes},
		ID:   s.ID, Key: fmt.Sprintf("%014x", keyOfStatus(s)>>8), URL: s.URL, Visibility: s.Visibility, User: s.User, App: s.App,
		State: s.State, SourceSize: s.SourceSize, Leases: s.Leases, LastUsed: s.LastUsed,
		BlockedReads: s.BlockedReads, LastError: fmt.Sprintf("%.500s", s.LastError),
	}
	if s.State == resource.Partial {
		c.SavedBytes = max(s.Size-s.ResidentBytes-s.PackBytes, 0)
	}
	return c
}
