// Package inventory is how a node tells the resource manager what its cache has: with heartbeats a
// Summary, which is hashed names with rough sizes, and for the web page a Listing.
package inventory

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/yarnfs/yarnfs/cache/resource"
)

// Max is how many resources a summary may have, and how many of a container's count.
const Max = 200

// Key names one version of a resource within the scope that shares its copy. Its lowest byte is zero.
type Key uint64

// KeyOf needs the resource's visibility settled. The user and the application count only where the
// visibility keeps a copy to them.
func KeyOf(r resource.Resource, user, app string) Key {
	if r.Visibility != resource.Application {
		app = ""
	}
	if r.Visibility == resource.Public {
		user = ""
	}
	if u, err := r.Location(); err == nil {
		r.URL = u.String()
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %q %q %q %q", r.URL, r.Timestamp, r.Type, r.Visibility, user, app))
	return Key(binary.BigEndian.Uint64(sum[:]) &^ math.MaxUint8)
}

func keyOfStatus(s resource.Status) Key {
	return KeyOf(resource.Resource{URL: s.URL, Timestamp: s.Timestamp, Type: s.Type, Visibility: s.Visibility}, s.User, s.App)
}

// Keys gives the first Max keys under which nodes may have the resources of an application's container.
func Keys(resources []resource.Resource, user, app string) (keys []Key) {
	for _, r := range resources[:min(len(resources), Max)] {
		if r.Visibility == "" { // the node decides
			r.Visibility = resource.Public
			keys = append(keys, KeyOf(r, user, app))
			r.Visibility = resource.Private
		}
		keys = append(keys, KeyOf(r, user, app))
	}
	return keys[:min(len(keys), Max)]
}

// Item is a Key, with the bytes that a node has of it in the lowest byte, as 4 × log2.
type Item uint64

// NewItem rounds bytes by up to 9%, so a summary does not change with each read.
func NewItem(key Key, bytes int64) Item {
	return Item(key) | Item(math.Round(4*math.Log2(float64(min(max(bytes, 1), maxBytes)))))
}

// maxBytes keeps the sum of a container's resources from overflowing.
const maxBytes = 1 << 50

var sizes = func() (sizes [math.MaxUint8 + 1]int64) {
	for i := range sizes {
		sizes[i] = int64(min(math.Exp2(float64(i)/4), maxBytes))
	}
	return sizes
}()

// Key names the resource.
func (i Item) Key() Key { return Key(i &^ math.MaxUint8) }

// Bytes is roughly how much a container would not have to fetch.
func (i Item) Bytes() int64 { return sizes[uint8(i)] }

// Summary is what one node has, in order of key. In JSON it is base64, of 8 big-endian bytes an item.
type Summary []Item

// NewSummary keeps the Max largest items, and takes the slice over.
func NewSummary(items []Item) Summary {
	items = distinct(items)
	if len(items) > Max {
		slices.SortStableFunc(items, func(a, b Item) int { return cmp.Compare(b.Bytes(), a.Bytes()) })
		items = items[:Max]
		slices.Sort(items)
	}
	return items
}

// distinct sorts, and keeps the largest of each key.
func distinct(items []Item) []Item {
	slices.SortFunc(items, func(a, b Item) int { return cmp.Or(cmp.Compare(a.Key(), b.Key()), cmp.Compare(b, a)) })
	return slices.CompactFunc(items, func(a, b Item) bool { return a.Key() == b.Key() })
}

// Summarize takes a mount's list of resources.
func Summarize(list []resource.Status) Summary {
	var items []Item
	for _, s := range list {
		share := 1.0
		switch {
		case s.State == resource.Failed:
			continue
		case s.State != resource.Complete && s.Leases == 0: // a leased one is on its way
			share = float64(s.ResidentBytes) / float64(max(s.Size, 1))
		}
		// A directory's own size says nothing of its content.
		whole := s.SourceSize
		if s.Type == resource.File || whole == 0 {
			whole = max(whole, s.Size)
		}
		if bytes := int64(share * float64(whole)); bytes > 0 {
			items = append(items, NewItem(keyOfStatus(s), bytes))
		}
	}
	return NewSummary(items)
}

// MarshalText gives the wire form.
func (s Summary) MarshalText() ([]byte, error) {
	raw, err := binary.Append(nil, binary.BigEndian, []Item(s))
	return base64.StdEncoding.AppendEncode(nil, raw), err
}

// UnmarshalText refuses a summary of more than Max items.
func (s *Summary) UnmarshalText(text []byte) error {
	if len(text) > base64.StdEncoding.EncodedLen(8*Max) {
		return fmt.Errorf("a summary of a node's cache may have %d resources", Max)
	}
	raw, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return fmt.Errorf("the summary of a node's cache: %w", err)
	} else if len(raw)%8 != 0 {
		return fmt.Errorf("the summary of a node's cache has %d bytes, and must have 8 for each resource", len(raw))
	}
	items := make([]Item, len(raw)/8)
	_, err = binary.Decode(raw, binary.BigEndian, items)
	*s = distinct(items)
	return err
}
