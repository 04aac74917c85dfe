// Package kerberos is this process's own Kerberos login. It reads krb5.conf, finds the ticket cache or
// the keytab, and gets tickets for services.
package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/krberror"

	"github.com/yarnfs/yarnfs/internal/remote"
)

var errClosed = errors.New("the Kerberos login is closed")

// Login is loaded at its first use. It is safe for concurrent use. Its errors match
// remote.ErrCredentials, but for those of a KDC that does not answer.
type Login struct {
	keytab, principal string

	mu      sync.Mutex // guards the rest, and is held while the KDC is asked
	client  *client.Client
	profile profile
	closed  bool
}

// NewLogin logs in as principal with its key in keytab, or from the ticket cache if keytab is empty.
func NewLogin(keytab, principal string) *Login { return &Login{keytab: keytab, principal: principal} }

// Name is the principal that is logged in.
func (l *Login) Name(ctx context.Context) (string, error) {
	return use(ctx, l, func() (string, error) {
		return l.client.Credentials.CName().PrincipalNameString() + "@" + l.client.Credentials.Domain(), nil
	})
}

// Ticket gets a ticket for a service such as hdfs/host, whose realm krb5.conf supplies.
func (l *Login) Ticket(ctx context.Context, service string) (Ticket, error) {
	return use(ctx, l, func() (Ticket, error) {
		host := service[strings.LastIndex(service, "/")+1:]
		var failure error
		for _, realm := range l.realmsOf(host) {
			l.client.Config.DomainRealm[host] = realm
			ticket, key, err := l.client.GetServiceTicket(service)
			if err == nil {
				return Ticket{Service: service + "@" + ticket.Realm, Key: key, ticket: ticket, owner: l.client.Credentials}, nil
			}
			failure = cmp.Or(failure, fmt.Errorf("get a ticket for %s@%s: %w", service, realm, err))
		}
		return Ticket{}, failure
	})
}

// realmsOf lists where a host's services may be. Without a mapping Java takes the default realm,
// and MIT's tools the user's, whose KDC may refer them on.
// [capaths] is not read, so a user of another realm needs a direct trust or such a referral.
func (l *Login) realmsOf(host string) []string {
	if realm := l.profile.realmOf(host); realm != "" {
		return []string{realm}
	}
	own := l.client.Credentials.Domain()
	return slices.Compact([]string{cmp.Or(l.client.Config.LibDefaults.DefaultRealm, own), own})
}

// Close forgets the tickets.
func (l *Login) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.forget()
}

// use calls f with l locked and loaded. If an old login fails it loads a new one, as kinit may have run since.
func use[T any](ctx context.Context, l *Login, f func() (T, error)) (T, error) {
	return remote.Detach(ctx, func() (result T, err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.closed {
			return result, errClosed
		}
		if l.client != nil {
			if result, err = f(); err == nil {
				return result, nil
			}
		}
		l.forget()
		if err = l.load(ctx); err == nil {
			result, err = f()
		}
		if err != nil {
			l.forget()
		}
		return result, l.explain(err)
	}, nil)
}

func (l *Login) explain(err error) error {
	if err == nil {
		return nil
	}
	// The library flattens its causes into text.
	if strings.Contains(err.Error(), krberror.NetworkingError) {
		return fmt.Errorf("cannot reach the KDC: %s", err.Error())
	}
	return fmt.Errorf("%w: Kerberos: %s; %s", remote.ErrCredentials, err.Error(), l.remedy(err.Error()))
}

func (l *Login) remedy(cause string) string {
	switch {
	case strings.Contains(cause, "KDC_ERR_S_PRINCIPAL_UNKNOWN"):
		return "the KDC does not know that service; check its host's name, and [domain_realm] in krb5.conf"
	case strings.Contains(cause, "KRB_AP_ERR_SKEW"):
		return "check this machine's clock"
	case l.keytab != "":
		return "check yarnfs.kerberos.keytab and yarnfs.kerberos.principal"
	}
	return "run kinit, or set yarnfs.kerberos.keytab and yarnfs.kerberos.principal"
}

func (l *Login) load(ctx context.Context) (err error) {
	defer func() {
		// The library indexes past the end of a truncated file.
		if recover() != nil {
			err = errors.New("the ticket cache or keytab is damaged")
		}
	}()
	if l.profile, err = ownProfile(); err != nil {
		return err
	}
	conf, err := l.profile.config()
	if err != nil {
		return err
	}
	if l.keytab != "" {
		return l.loadKeytab(ctx, conf)
	}
	cache, err := ownCache(l.profile)
	if err != nil {
		return err
	}
	l.client, err = client.NewFromCCache(cache, conf, client.DisablePAFXFAST(true))
	return err
}

func (l *Login) loadKeytab(ctx context.Context, conf *config.Config) error {
	keys, err := keytab.Load(l.keytab)
	if _, unreadable := errors.AsType[*os.PathError](err); unreadable {
		return err
	} else if err != nil {
		// The parser's own errors quote the file's bytes, which are keys.
		return fmt.Errorf("%s is not a keytab", l.keytab)
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	name, realm, _ := strings.Cut(ExpandHost(ctx, l.principal, host), "@")
	realm = cmp.Or(realm, conf.LibDefaults.DefaultRealm)
	l.client = client.NewWithKeytab(name, realm, keys, conf, client.DisablePAFXFAST(true))

	// The KDC answers in the first type that is asked for, so ask for none that the keytab lacks.
	enctypes := &conf.LibDefaults.DefaultTktEnctypeIDs
	*enctypes = slices.DeleteFunc(*enctypes, func(enctype int32) bool {
		_, _, err := keys.GetEncryptionKey(l.client.Credentials.CName(), realm, 0, enctype)
		return err != nil
	})
	if len(*enctypes) == 0 {
		return fmt.Errorf("the keytab %s has no key for %s@%s of a type that krb5.conf permits", l.keytab, name, realm)
	}
	return l.client.Login()
}

func (l *Login) forget() {
	if l.client != nil {
		l.client.Destroy()
		l.client = nil
	}
}
