package nmagent

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestBindHost(t *testing.T) {
	machine, err := os.Hostname()
	check.OK(t, err)
	for _, c := range []struct {
		flag, address, hostname, bindHost string
		authenticated, warns              bool
		// name is empty for a node on loopback, whose id is where it listens.
		listens, name string
	}{
		{listens: DefaultAddress},
		{bindHost: "0.0.0.0", warns: true, listens: DefaultAddress},
		{bindHost: "127.0.0.2", address: "127.0.0.1:1", listens: "127.0.0.2:1"},
		{authenticated: true, bindHost: "0.0.0.0", flag: "127.0.0.1:1", listens: "127.0.0.1:1"},
		{authenticated: true, bindHost: "0.0.0.0", address: "n1:1", hostname: "n2", listens: "0.0.0.0:1", name: "n1"},
		{authenticated: true, bindHost: "[::]", hostname: "n2", listens: "[::]:8042", name: "n2"},
		{authenticated: true, bindHost: "0.0.0.0", hostname: "0.0.0.0", listens: "0.0.0.0:8042", name: machine},
		{authenticated: true, bindHost: "192.0.2.1", address: "0.0.0.0:1", listens: "192.0.2.1:1", name: "192.0.2.1"},
		{authenticated: true, flag: ":1", address: "n1:1", hostname: "n2", listens: ":1", name: "n2"},
	} {
		var warning string
		conf := hadoopconf.FromMap(map[string]string{AddressKey: c.address, hostnameKey: c.hostname, bindHostKey: c.bindHost})
		opts := &Options{Listen: c.flag, Conf: conf.WarningTo(func(text string) { warning = text })}
		host, port, err := bindAddress(opts, c.authenticated)
		check.OK(t, err)
		if got := net.JoinHostPort(host, port); got != c.listens || strings.Contains(warning, "no effect until yarnfs.auth.token-file") != c.warns {
			t.Errorf("%+v: it listens at %s, and warns %q", c, got, warning)
		}
		if name, err := publicName(opts, host); c.name != "" && name != c.name {
			t.Errorf("%+v: its name is %q, %v", c, name, err)
		}
	}
}
