package hdfs

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
)

// cancelTimeout keeps a NameNode that is down from delaying an exit. The token then just expires.
const cancelTimeout = 10 * time.Second

// Delegation is a set of delegation tokens, which are renewed until Close. A nil one is empty.
type Delegation struct {
	issued    []issuedToken
	stop      context.CancelFunc
	renewing  sync.WaitGroup
	closeOnce sync.Once
}

// Delegate uses this process's Kerberos ticket or keytab to get a token for the HDFS of each URL
// and for its KMS, so that another process can read with its rights. Other URLs are ignored.
// It returns nil when the configuration has no Kerberos, or no URL needs a token.
func (b *Backend) Delegate(ctx context.Context, urls []string) (*Delegation, error) {
	d, err := b.issue(ctx, urls, "")
	if d == nil {
		return nil, err
	}
	var renewal context.Context
	renewal, d.stop = context.WithCancel(b.ctx)
	for _, t := range d.issued {
		d.renewing.Go(func() { t.keepAlive(renewal) })
	}
	return d, nil
}

// IssuesTokens reports whether the configuration has Kerberos, without which there are no delegation tokens.
func (b *Backend) IssuesTokens() bool { return b.kerberos }

// issue gets tokens that renewer may renew, or this process's own login if it is empty.
func (b *Backend) issue(ctx context.Context, urls []string, renewer string) (*Delegation, error) {
	if !b.IssuesTokens() {
		return nil, nil
	}
	d := &Delegation{stop: func() {}}
	for _, text := range urls {
		u, err := url.Parse(text)
		if err == nil && u.Scheme == scheme.HDFS.Name {
			err = d.add(ctx, b, u, renewer)
		}
		if err != nil {
			return nil, errors.Join(err, d.Close())
		}
	}
	if len(d.issued) == 0 {
		return nil, nil
	}
	return d, nil
}

func (d *Delegation) add(ctx context.Context, b *Backend, u *url.URL, renewer string) error {
	c, err := resolveCluster(b.conf, u)
	if err != nil || d.has(c.tokenService()) {
		return err
	}
	issuer := b.issuer(c)
	ctx, cancel := b.bind(ctx)
	defer cancel(nil)
	return remote.OpError("get a delegation token for", issuer.url("/"), d.addTokens(ctx, issuer, renewer))
}

func (d *Delegation) has(service string) bool {
	return slices.ContainsFunc(d.issued, func(t issuedToken) bool { return t.Service == service })
}

func (d *Delegation) addTokens(ctx context.Context, issuer *hdfsFS, renewer string) (err error) {
	if issuer.backend.fallBackToSimple {
		// Only a call shows whether the cluster has Kerberos. The name is for one that has not.
		probe := *issuer
		probe.caller.user = "yarnfs"
		if _, err := probe.serverDefaults(ctx, issuer.firstRetrier("/")); err != nil || !issuer.usesKerberos() {
			return err
		}
	}
	if renewer == "" {
		if renewer, err = issuer.backend.Renewer(ctx); err != nil {
			return err
		}
	}
	token, err := issuer.getToken(ctx, renewer)
	if err != nil {
		return err
	}
	d.issued = append(d.issued, token)

	provider, err := issuer.keyProvider(ctx, issuer.firstRetrier("/"))
	if errors.Is(err, remote.ErrUnsupported) || d.has(provider.URI) {
		return nil
	} else if err != nil {
		return err
	}
	token, err = issuer.getKMSToken(ctx, provider, renewer)
	if err != nil {
		// Most jobs read no encrypted file. One that does is refused in its lease, for want of this token.
		issuer.backend.log.Warn("cannot get a delegation token from the KMS, so files in encryption zones cannot be read", "error", err)
		return context.Cause(ctx)
	}
	d.issued = append(d.issued, token)
	return nil
}

// keepAlive renews at once, which is how to learn the expiry, and then halfway to each expiry.
func (t issuedToken) keepAlive(ctx context.Context) {
	for {
		expiry, err := t.renew(ctx)
		pause := max(time.Until(expiry)/2, time.Second)
		if err != nil && ctx.Err() == nil {
			// Try again: the user may run kinit, or the NameNode may come back, before the token expires.
			pause = time.Minute
			t.issuer.backend.log.Warn("cannot renew a delegation token", "error", err, "next_try_in", pause)
		}
		if background.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// Tokens returns a Hadoop credentials file, for Identity.Tokens.
func (d *Delegation) Tokens() []byte {
	if d == nil {
		return nil
	}
	var tokens []tokenfile.Token
	for _, t := range d.issued {
		tokens = append(tokens, t.Token)
	}
	return tokenfile.Marshal(tokens)
}

// Close stops the renewal and cancels the tokens. Further calls do nothing.
func (d *Delegation) Close() (err error) {
	if d == nil {
		return nil
	}
	d.closeOnce.Do(func() {
		d.stop()
		d.renewing.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), cancelTimeout)
		defer cancel()
		for _, t := range d.issued {
			err = errors.Join(err, t.cancel(ctx))
		}
	})
	return err
}
