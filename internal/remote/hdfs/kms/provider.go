package kms

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
)

const maxHosts = 64

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// Provider is one KMS, which several hosts may serve.
type Provider struct {
	// URI is such as kms://https@host1;host2:9600/kms. A token for the KMS has it as its service.
	URI string

	scheme string
	hosts  []string
	port   string
	path   string
}

// ParseProvider reads a value of hadoop.security.key.provider.path.
func ParseProvider(uri string) (Provider, error) {
	uri, _, _ = strings.Cut(strings.TrimSpace(uri), "#")
	rest, isKMS := strings.CutPrefix(uri, "kms://")
	if !isKMS {
		return Provider{}, fmt.Errorf("the key provider %q is %w; only kms:// is", uri, remote.ErrUnsupported)
	}
	scheme, rest, _ := strings.Cut(rest, "@")
	authority, path, _ := strings.Cut(rest, "/")
	hosts, port, hasPort := strings.Cut(authority, ":")
	p := Provider{URI: uri, scheme: strings.ToLower(scheme), hosts: strings.Split(hosts, ";"), port: port}
	p.path = strings.TrimSuffix("/"+path, "/")
	if !hasPort {
		p.port = defaultPorts[p.scheme]
	}
	number, _ := strconv.ParseUint(p.port, 10, 64)
	if defaultPorts[p.scheme] == "" || number == 0 || number > 65535 || len(p.hosts) > maxHosts || slices.ContainsFunc(p.hosts, isBadHost) {
		return Provider{}, fmt.Errorf("the key provider %q is %w; the form is kms://https@host1;host2:9600/kms", uri, remote.ErrUnsupported)
	}
	return p, nil
}

func isBadHost(host string) bool {
	u, err := url.Parse("http://" + host)
	return err != nil || host == "" || u.Host != host
}

// Hosts is how many hosts a call may wait for.
func (p Provider) Hosts() int { return len(p.hosts) }

// url is the address of a resource below /v1/, whose path is already escaped.
func (p Provider) url(host, resource string, query url.Values) string {
	base := url.URL{Scheme: p.scheme, Host: net.JoinHostPort(host, p.port), Path: p.path}
	return base.String() + "/v1/" + resource + "?" + query.Encode()
}

// SelectToken picks this KMS's token, or nil, as Hadoop's client does: one that is filed under the whole
// URI, and else under one host's URI or address.
func (p Provider) SelectToken(ctx context.Context, tokens []tokenfile.Token) *tokenfile.Token {
	if len(tokens) == 0 {
		return nil
	}
	if token := filedUnder(tokens, p.URI); token != nil {
		return token
	}
	for _, host := range p.hosts {
		address := net.JoinHostPort(host, p.port)
		if token := filedUnder(tokens, "kms://"+p.scheme+"@"+address+p.path, strings.ToLower(address)); token != nil {
			return token
		}
		ips, _ := net.DefaultResolver.LookupHost(ctx, host)
		for _, ip := range ips {
			if token := filedUnder(tokens, net.JoinHostPort(ip, p.port)); token != nil {
				return token
			}
		}
	}
	return nil
}

func filedUnder(tokens []tokenfile.Token, names ...string) *tokenfile.Token {
	for i, t := range tokens {
		if t.Kind == tokenfile.KindKMS && (slices.Contains(names, t.Alias) || slices.Contains(names, t.Service)) {
			return &tokens[i]
		}
	}
	return nil
}
