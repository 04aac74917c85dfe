package plugin

import (
	"strings"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
)

// viewLink mounts the whole of the cluster's HDFS at viewRoot.
const viewLink, viewRoot = "fs.viewfs.mounttable.t.link./a/view", "viewfs://t/a/view"

func testViewFS(c *cluster) {
	file, _ := c.file("file", "PRIVATE", fileSize)
	resources := []hadooptest.YarnResource{file, c.archive("public.tar.gz", "PUBLIC"), c.archive("own.zip", "APPLICATION")}
	for i, r := range resources {
		resources[i].URL = viewRoot + strings.TrimPrefix(r.URL, c.URL)
	}
	a := c.submit("alice", "default")
	want := a.downloaded(resources...)
	counted := c.count(2)
	a.start(2, nil, digest, resources...).want(want, links(resources...)...)
	counted(counts{"LazyResources": int64(len(resources))})
}
