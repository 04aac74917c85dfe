package manager

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// signingKey is not stored, since a new epoch voids every container token anyway.
type signingKey struct {
	nodeapi.Key
	replaced time.Time
}

// rollKeys makes a new key. It signs for a node only once that node has acknowledged it.
func (m *Manager) rollKeys() {
	if len(m.keys) > 0 {
		m.keys[len(m.keys)-1].replaced = time.Now()
	}
	for len(m.keys) > 0 && time.Since(m.keys[0].replaced) > m.config.NodeExpiry+m.config.AllocationExpiry {
		m.keys = m.keys[1:]
	}
	m.keys = append(m.keys, signingKey{Key: nodeapi.Key{ID: rand.Text(), Secret: []byte(rand.Text() + rand.Text())}})
	keys := m.keysForNodes()
	for _, n := range m.nodes {
		n.send(nodeapi.Command{Keys: keys})
	}
	m.after(m.config.KeyInterval, m.rollKeys)
}

func (m *Manager) keysForNodes() (keys []nodeapi.Key) {
	for _, k := range m.keys {
		keys = append(keys, k.Key)
	}
	return keys
}

// issue signs a container's token, and takes the room back if the token expires unused.
func (m *Manager) issue(c *container) string {
	life := m.config.AllocationExpiry
	c.expiry.cancel()
	c.expiry = m.after(life, func() {
		m.stop(c, api.ExitAborted, fmt.Sprintf("Container expired since it was unused for %v", life))
		c.expired = true
	})
	grant := nodeapi.Grant{
		Container: c.ID, Node: c.node.ID, User: c.app.User, Size: c.Size, Priority: c.Priority, RequestID: c.RequestID,
		Master: c.master, Epoch: m.cluster.Epoch, AppDigest: nodeapi.Digest(m.appToken(c.app)),
	}
	token, err := grant.Sign(c.node.key, time.Now().Add(life+time.Second)) // a token's times are cut to seconds
	if err != nil {
		panic(err)
	}
	return token
}

func (m *Manager) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(m.cluster.Secret))
	mac.Write([]byte(text))
	return text + "." + hex.EncodeToString(mac.Sum(nil))
}

func (m *Manager) appToken(a *app) string { return m.sign(string(a.ID)) }

func (m *Manager) masterToken(id api.AppID, attempt int) string {
	return m.sign(fmt.Sprintf("%s.%d", id, attempt))
}

// attemptOf finds the application whose present attempt a master's token is for. It may have ended.
func (m *Manager) attemptOf(token string) (*app, error) {
	name, rest, _ := strings.Cut(token, ".")
	number, _, _ := strings.Cut(rest, ".")
	id := api.AppID(name)
	attempt, _ := strconv.Atoi(number) // the comparison refuses any other spelling
	if !hmac.Equal([]byte(token), []byte(m.masterToken(id, attempt))) {
		return nil, api.Errorf(api.Unauthorized, "this route is for masters, and needs the bearer token in $%s", api.MasterTokenEnv)
	}
	if a := m.apps[id]; a != nil && a.attempt().Number == attempt {
		return a, nil
	}
	return nil, api.Errorf(api.AttemptOver, "%s is over", id.AttemptID(attempt))
}

// Credentials are the HDFS tokens of an application's master.
type Credentials struct {
	Tokens []byte `json:"tokens"`
	// EndedAt is 0 while the application lives.
	EndedAt int64 `json:"ended_at,omitempty"`
}

// Credentials lists those that have not been dropped.
func (m *Manager) Credentials() map[api.AppID]Credentials {
	return read(m, func() map[api.AppID]Credentials { return maps.Clone(m.credentials) })
}

// DropCredentials forgets an ended application's tokens.
func (m *Manager) DropCredentials(id api.AppID) error {
	return m.step(func() error {
		delete(m.credentials, id)
		m.store.Delete(credentialsBucket, string(id))
		return nil
	})
}
