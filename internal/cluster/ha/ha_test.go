package ha

import (
	"testing"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestAddressesAreCompleted(t *testing.T) {
	conf := hadoopconf.FromMap(map[string]string{
		EnabledKey: " TRUE ", IDsKey: "a,\n b , c,",
		HostKey + ".a": "127.0.0.1", AddressKey + ".b": "https://192.0.2.2:1/", AddressKey + ".c": "[2001:db8::3]", RaftAddressKey + ".c": "other",
	})
	managers, err := Managers(conf)
	check.OK(t, err)
	check.Equal(t, "the URLs", URLs(managers, "http"), "http://127.0.0.1:8088,https://192.0.2.2:1,http://[2001:db8::3]:8088")
	check.Equal(t, "the raft addresses", managers[1].RaftAddress+" "+managers[2].RaftAddress, "192.0.2.2:8034 other:8034")
	self, err := Self(conf, managers, "192.0.2.2:1")
	check.OK(t, err)
	check.Equal(t, "the one that listens there", self.ID, "b")
}

func TestSingleAddress(t *testing.T) {
	for want, keys := range map[string]map[string]string{
		"http://rm:8088":  {HostKey: "rm"},
		"http://web:8088": {HostKey: "rm", AddressKey: "web"},
		"http://rm:1":     {HostKey: "rm", AddressKey: "${" + HostKey + "}:1"},
		"https://rm:8088": {AddressKey: "HTTPS://rm/"},
	} {
		m, _ := Single(hadoopconf.FromMap(keys))
		check.Equal(t, "the URL", m.URL("http"), want)
	}
	if m, found := Single(hadoopconf.FromMap(nil)); found {
		t.Errorf("found %v without a key", m)
	}
}
