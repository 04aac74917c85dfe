package kerberos

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"

	"github.com/yarnfs/yarnfs/internal/account"
)

// ownCache loads this process's tickets.
func ownCache(p profile) (*credentials.CCache, error) {
	if name := os.Getenv("KRB5CCNAME"); name != "" {
		return loadCache("KRB5CCNAME", name)
	}
	return defaultCache(p, fmt.Sprintf("/tmp/krb5cc_%d", os.Getuid()))
}

// defaultCache looks first where Java does, which ignores default_ccache_name, and then where kinit does.
func defaultCache(p profile, javaPath string) (*credentials.CCache, error) {
	cache, javaErr := loadCache("Java", javaPath)
	name := p.setting("default_ccache_name")
	if javaErr == nil || name == "" {
		return cache, javaErr
	}
	cache, err := loadCache("default_ccache_name in krb5.conf", expandCacheName(name))
	if err != nil && !errors.Is(javaErr, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w, and %w", javaErr, err)
	}
	return cache, err
}

func expandCacheName(name string) string {
	uid := strconv.Itoa(os.Getuid())
	pairs := []string{"%{uid}", uid, "%{USERID}", uid, "%{euid}", strconv.Itoa(os.Geteuid()), "%{TEMP}", os.TempDir(), "%{null}", ""}
	if self, err := account.Self(); err == nil {
		pairs = append(pairs, "%{username}", self.Name)
	}
	return strings.NewReplacer(pairs...).Replace(name)
}

// loadCache loads the cache with the name that origin has given.
func loadCache(origin, name string) (*credentials.CCache, error) {
	path := strings.TrimPrefix(name, "FILE:")
	if kind, _, ok := strings.Cut(path, ":"); ok && !strings.Contains(kind, "/") {
		return nil, fmt.Errorf("%s names a %s cache, and like Java yarnfs reads only FILE caches; export KRB5CCNAME=FILE:/tmp/krb5cc_%d",
			origin, kind, os.Getuid())
	}
	cache, err := credentials.LoadCCache(path)
	if err != nil {
		return nil, err
	}
	// The library would only say that it has no session.
	tickets := cache.GetEntries()
	valid := func(t *credentials.Credential) bool { return time.Now().Before(t.EndTime) }
	if len(tickets) > 0 && !slices.ContainsFunc(tickets, valid) {
		return nil, fmt.Errorf("the ticket in %s expired at %s", path, tickets[0].EndTime.Format(time.RFC3339))
	}
	return cache, nil
}
