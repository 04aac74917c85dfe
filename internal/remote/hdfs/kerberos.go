package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	krbcredentials "github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/krberror"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
)

// kerberosLogin is this process's own ticket or keytab, loaded at first use.
type kerberosLogin struct {
	keytab, principal string

	mu     sync.Mutex // guards client, and is held while the KDC is asked
	client *client.Client
	closed bool
}

// mechanism gets a ticket for the service.
func (k *kerberosLogin) mechanism(ctx context.Context, service string) (ipc.Mechanism, error) {
	return remote.Detach(ctx, func() (mechanism ipc.Mechanism, err error) {
		err = k.use(func(login *client.Client) error {
			ticket, key, err := login.GetServiceTicket(service)
			// The copy keeps the name when a later failure destroys the login.
			mechanism = ipc.Kerberos(&client.Client{Credentials: login.Credentials}, ticket, key)
			if err != nil {
				return fmt.Errorf("get a ticket for %s: %w", service, err)
			}
			return nil
		})
		return mechanism, err
	}, nil)
}

// name is the principal that is logged in.
func (k *kerberosLogin) name() (principal string, err error) {
	err = k.use(func(login *client.Client) error {
		principal = login.Credentials.CName().PrincipalNameString() + "@" + login.Credentials.Domain()
		return nil
	})
	return principal, err
}

// use calls f with the login. If an old login fails it loads a new one, as kinit may have run since.
func (k *kerberosLogin) use(f func(*client.Client) error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return errClosed
	}
	if k.client != nil && f(k.client) == nil {
		return nil
	}
	k.forget()
	var err error
	if k.client, err = k.load(); err == nil {
		err = f(k.client)
	}
	if err == nil {
		return nil
	}
	k.forget()
	// gokrb5 flattens its causes into text.
	if strings.Contains(err.Error(), krberror.NetworkingError) {
		return fmt.Errorf("KDC: %s", err.Error())
	}
	return fmt.Errorf("%w: Kerberos: %s; run kinit, or set yarnfs.kerberos.keytab and yarnfs.kerberos.principal", remote.ErrCredentials, err.Error())
}

func (k *kerberosLogin) load() (login *client.Client, err error) {
	defer func() {
		// gokrb5 indexes past the end of a truncated file.
		if recover() != nil {
			login, err = nil, errors.New("the ticket cache or keytab is damaged")
		}
	}()
	confPath, _, _ := strings.Cut(cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf"), ":")
	conf, err := config.Load(confPath)
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, err
	}
	if k.keytab != "" {
		keys, err := keytab.Load(k.keytab)
		if err != nil {
			// The parser's own errors quote the file's bytes, which are keys.
			if _, unreadable := errors.AsType[*os.PathError](err); !unreadable {
				err = fmt.Errorf("%s is not a keytab", k.keytab)
			}
			return nil, err
		}
		name, realm, _ := strings.Cut(k.principal, "@")
		login = client.NewWithKeytab(name, cmp.Or(realm, conf.LibDefaults.DefaultRealm), keys, conf, client.DisablePAFXFAST(true))
		return login, login.Login()
	}
	cachePath := strings.TrimPrefix(cmp.Or(os.Getenv("KRB5CCNAME"), fmt.Sprintf("/tmp/krb5cc_%d", os.Getuid())), "FILE:")
	if kind, _, ok := strings.Cut(cachePath, ":"); ok && !strings.Contains(kind, "/") {
		return nil, fmt.Errorf("KRB5CCNAME names a %s cache, and only FILE can be read", kind)
	}
	cache, err := krbcredentials.LoadCCache(cachePath)
	if err != nil {
		return nil, err
	}
	// gokrb5 would only say that it has no session.
	if tickets := cache.GetEntries(); len(tickets) > 0 && !slices.ContainsFunc(tickets, func(t *krbcredentials.Credential) bool { return time.Now().Before(t.EndTime) }) {
		return nil, fmt.Errorf("the ticket in %s expired at %s", cachePath, tickets[0].EndTime.Format(time.RFC3339))
	}
	return client.NewFromCCache(cache, conf, client.DisablePAFXFAST(true))
}

func (k *kerberosLogin) forget() {
	if k.client != nil {
		k.client.Destroy()
		k.client = nil
	}
}

func (k *kerberosLogin) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = true
	k.forget()
}

// servicePrincipal is a NameNode's Kerberos name without the realm, which krb5.conf supplies.
func (h *hdfsFS) servicePrincipal(ctx context.Context, address string) (string, error) {
	const key = "dfs.namenode.kerberos.principal"
	principal, _, _ := strings.Cut(cmp.Or(h.backend.conf.Get(key+"."+h.authority), h.backend.conf.Get(key)), "@")
	if principal == "" {
		return "", fmt.Errorf("%w: a Kerberos login needs %s", remote.ErrCredentials, key)
	}
	if service, ok := strings.CutSuffix(principal, "/_HOST"); ok {
		host, _, _ := net.SplitHostPort(address)
		return service + "/" + strings.ToLower(canonicalHost(ctx, host)), nil
	}
	return principal, nil
}

// canonicalHost is Java's getCanonicalHostName: the reverse name, if it leads back to the address.
func canonicalHost(ctx context.Context, host string) string {
	addresses, _ := net.DefaultResolver.LookupHost(ctx, host)
	for _, address := range addresses {
		names, _ := net.DefaultResolver.LookupAddr(ctx, address)
		for _, name := range names {
			if back, _ := net.DefaultResolver.LookupHost(ctx, name); slices.Contains(back, address) {
				return strings.TrimSuffix(name, ".")
			}
		}
	}
	return host
}
