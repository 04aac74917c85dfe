package plugin

import (
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// The mount has no login, and the KMS gives the zone's key only to alice. So only the container's tokens can open it.
func TestEncryptionZoneWithKerberos(t *testing.T) {
	soak.Only(t)
	const zone = "/user/alice/zone"
	c := newCluster(t, hadooptest.Options{
		Secure: true, KMS: true, NodeManagers: 1, NodeManagerUser: "root", // who owns the daemons' keytab
		Site:       map[string]string{"hadoop.proxyuser.hdfs.hosts": "127.0.0.1", "hadoop.proxyuser.hdfs.users": "alice"},
		DaemonSite: map[string]string{"key.acl." + hadooptest.ZoneKey(zone) + ".DECRYPT_EEK": "alice"},
	})
	rig.Check(t, c.MakeZone(zone, 256))
	rig.Check(t, c.Chown(zone, "alice", ""))
	c.run("the container's tokens", func(c *cluster) {
		login := []string{"HADOOP_CONF_DIR=" + c.ConfDir, "KRB5_CONFIG=" + c.Krb5Conf(), "KRB5CCNAME=FILE:" + c.CCache("alice")}
		a := c.submit("alice", "default")
		push := func(name, kind string) hadooptest.YarnResource {
			r := hadooptest.YarnResource{URL: c.URL + zone + "/" + name, Link: name, Type: kind, Visibility: "PRIVATE"}
			c.rig.Yarnfs("push", c.pack(name), r.URL).Env(login...).Output()
			return r
		}
		archive, file := push("env.zip", "ARCHIVE"), push("file.zip", "FILE")
		want := a.downloaded(archive, file)
		k := a.start(1, nil, readOn, archive, file).awaitPause()
		c.killServer(k.mount)
		k.resume().want(want, archive.Link, file.Link)
	})
}
