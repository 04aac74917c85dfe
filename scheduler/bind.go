package scheduler

import (
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
)

const bindHostKey = "yarn.resourcemanager.bind-host"

// bound puts YARN's bind-host, if that is set and allowed, in place of an address's host.
func bound(conf *hadoopconf.Config, address string) string {
	return httpd.BindAddress(conf, address, bindHostKey, httpd.SigningKeyKey, conf.Get(httpd.SigningKeyKey) != "")
}
