package hadooptest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/spnego"
)

// KMSAddress is the KMS's host and port, with Options.KMS. The host is that of its principal, HTTP/localhost.
func (c *Cluster) KMSAddress() string { return address("localhost", c.front().port+kmsPort) }

// KMSURI is the key provider that the NameNode announces, with Options.KMS.
func (c *Cluster) KMSURI() string { return "kms://http@" + c.KMSAddress() + "/kms" }

// ZoneKey is the name that MakeZone gives to a zone's key. Anyone may decrypt with a key, unless
// Options.DaemonSite lists its users in key.acl.NAME.DECRYPT_EEK.
func ZoneKey(dir string) string { return "zone" + strings.ToLower(strings.ReplaceAll(dir, "/", "-")) }

// MakeZone makes dir, which must be missing or empty, an encryption zone with a new AES key of 128 or 256 bits.
// It needs Options.KMS, and starts one JVM.
func (c *Cluster) MakeZone(dir string, bits int) error {
	if err := c.makeKey(ZoneKey(dir), bits); err != nil {
		return err
	}
	if err := c.Mkdir(dir, 0o755); err != nil {
		return err
	}
	_, err := c.holder(dir).Java("org.apache.hadoop.hdfs.tools.CryptoAdmin", "-createZone", "-keyName", ZoneKey(dir), "-path", dir)
	return err
}

func (c *Cluster) makeKey(name string, bits int) error {
	body := fmt.Sprintf(`{"name": %q, "length": %d, "cipher": "AES/CTR/NoPadding"}`, name, bits)
	url := "http://" + c.KMSAddress() + "/kms/v1/keys?user.name=hdfs"
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.opts.Secure {
		login, err := c.superuserLogin()
		if err != nil {
			return err
		}
		defer login.Destroy()
		if err := spnego.SetSPNEGOHeader(login, request, "HTTP/localhost"); err != nil {
			return err
		}
	}
	client := http.Client{Timeout: time.Minute}
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusCreated {
		text, _ := io.ReadAll(reply.Body)
		return fmt.Errorf("make the key %s: %s: %s", name, reply.Status, text)
	}
	return nil
}
