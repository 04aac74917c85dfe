package simulate

import (
	"cmp"
	"container/list"
	"net/url"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
)

// need is a resource under the key that a node would report.
type need struct {
	key   inventory.Key
	bytes int64
}

func (r Resource) need(user, app string) need {
	bytes := int64(r.SizeMB * (1 << 20))
	return need{inventory.KeyOf(resource.Resource{
		URL: "hdfs:///" + url.PathEscape(r.Name), Timestamp: bytes, // another size is another version
		Visibility: cmp.Or(resource.Visibility(strings.ToUpper(r.Visibility)), resource.Public),
	}, user, app), bytes}
}

// cache is a node's. Over its limit, it drops the least recently used of what no container needs.
type cache struct {
	limit, bytes int64
	entries      map[inventory.Key]*entry
	unused       list.List // of *entry, oldest first
	changed      bool
}

type entry struct {
	need
	users  int
	unused *list.Element
}

// take gives how many bytes had to be fetched.
func (c *cache) take(needs []need) (fetched int64) {
	if c.entries == nil {
		c.entries = map[inventory.Key]*entry{}
	}
	for _, n := range needs {
		e := c.entries[n.key]
		if e == nil {
			e = &entry{need: n}
			c.entries[n.key], c.changed = e, true
			c.bytes += n.bytes
			fetched += n.bytes
		} else if e.users == 0 {
			c.unused.Remove(e.unused)
		}
		e.users++
	}
	c.trim()
	return fetched
}

func (c *cache) drop(needs []need) {
	for _, n := range needs {
		e := c.entries[n.key]
		e.users--
		if e.users == 0 {
			e.unused = c.unused.PushBack(e)
		}
	}
	c.trim()
}

func (c *cache) trim() {
	for c.bytes > c.limit && c.unused.Len() > 0 {
		e := c.unused.Remove(c.unused.Front()).(*entry)
		delete(c.entries, e.key)
		c.bytes, c.changed = c.bytes-e.bytes, true
	}
}

func (c *cache) summary() inventory.Summary {
	items := make([]inventory.Item, 0, len(c.entries))
	for _, e := range c.entries {
		items = append(items, inventory.NewItem(e.key, e.bytes))
	}
	return inventory.NewSummary(items)
}
