package scheduler

import (
	"net/http"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/yarnrest"
)

func TestTheClusterHasWhatIsInUseOnANodeThatDrains(t *testing.T) {
	d := newDaemon(t, map[string]string{"yarn.admin.acl": "carol"}).start()
	carol := d.user("carol")
	_, err := d.register(carol, registration("localhost:1"))
	d.check(err)
	d.submit(carol)
	_, err = d.register(carol, registration("localhost:2"))
	d.check(err)
	_, err = carol.Decommission(t.Context(), "localhost:1", api.Decommission{GraceMS: 3_600_000})
	d.check(err)

	for path, parts := range map[string][]string{
		"/cluster":                     {"1.0 GiB <small>of 5.0 GiB", "1 <small>of 5<", "1 draining"},
		yarnrest.Prefix + "/metrics":   {`"totalMB":5120`, `"allocatedMB":1024`, `"availableMB":4096`, `"availableVirtualCores":4`},
		yarnrest.Prefix + "/scheduler": {`"totalNodeCapacity":5120`, `"availNodeCapacity":4096`},
		"/metrics":                     {`yarnfs_rm_vcores{state="total"} 5`},
		api.Prefix + "/queues":         {`"share":{"memory":5120,"vCores":5}`},
	} {
		for _, path := range []string{path, path + "/"} {
			_, text := d.raw(carol, http.MethodGet, path, "")
			for _, part := range parts {
				if !strings.Contains(text, part) {
					t.Errorf("%s lacks %s: %s", path, part, text)
				}
			}
		}
	}
}
