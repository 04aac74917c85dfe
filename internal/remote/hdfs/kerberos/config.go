package kerberos

import (
	"cmp"
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
)

// ownProfile reads this process's configuration. As in MIT's tools, a machine without /etc/krb5.conf
// finds its KDC through DNS.
func ownProfile() (profile, error) {
	list := os.Getenv("KRB5_CONFIG")
	p, err := readProfile(cmp.Or(list, "/etc/krb5.conf"))
	if list == "" && errors.Is(err, errNoProfile) {
		return nil, nil
	}
	return p, err
}

// config gives the library the settings that a client of Hadoop needs. The others, such as
// dns_canonicalize_hostname, have no bearing: Hadoop names its services' principals in full.
func (p profile) config() (*config.Config, error) {
	conf := config.New()
	defaults := &conf.LibDefaults
	defaults.DefaultRealm = p.setting("default_realm")
	defaults.DNSLookupKDC = isTrue(cmp.Or(p.setting("dns_lookup_kdc"), p.setting("dns_fallback"), "true"))
	defaults.Canonicalize = isTrue(p.setting("canonicalize"))
	if limit, err := strconv.Atoi(p.setting("udp_preference_limit")); err == nil {
		defaults.UDPPreferenceLimit = limit
	}
	if seconds, err := strconv.Atoi(strings.TrimSuffix(p.setting("clockskew"), "s")); err == nil {
		defaults.Clockskew = time.Duration(seconds) * time.Second
	}
	permitted := cmp.Or(p.setting("permitted_enctypes"), "DEFAULT")
	defaults.DefaultTktEnctypeIDs = parseEnctypes(cmp.Or(p.setting("default_tkt_enctypes"), permitted))
	defaults.DefaultTGSEnctypeIDs = parseEnctypes(cmp.Or(p.setting("default_tgs_enctypes"), permitted))
	if len(defaults.DefaultTGSEnctypeIDs) == 0 {
		return nil, errors.New("permitted_enctypes or default_tgs_enctypes in krb5.conf allows no AES encryption type")
	}
	for _, r := range p {
		if len(r.path) == 3 && r.path[0] == "realms" && r.path[2] == "kdc" {
			addKDC(conf, r.path[1], r.value)
		}
	}
	return conf, nil
}

func isTrue(value string) bool {
	return slices.Contains([]string{"y", "yes", "true", "t", "1", "on"}, strings.ToLower(value))
}

func addKDC(conf *config.Config, realm, address string) {
	if strings.Contains(address, "://") {
		return // a KDC proxy, which Java cannot use either
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(strings.Trim(address, "[]"), "88")
	}
	i := slices.IndexFunc(conf.Realms, func(r config.Realm) bool { return r.Realm == realm })
	if i < 0 {
		i = len(conf.Realms)
		conf.Realms = append(conf.Realms, config.Realm{Realm: realm})
	}
	conf.Realms[i].KDC = append(conf.Realms[i].KDC, address)
}

// realmOf is the realm that [domain_realm] gives to a host or to the nearest domain above it, if any.
func (p profile) realmOf(host string) string {
	for name := host; name != ""; {
		for _, r := range p {
			if len(r.path) == 2 && r.path[0] == "domain_realm" && strings.EqualFold(r.path[1], name) {
				return r.value
			}
		}
		// The order is a.b.c, .b.c, b.c, .c and c.
		dot := strings.Index(name, ".")
		if dot < 0 {
			break
		}
		name = name[max(dot, 1):]
	}
	return ""
}

var (
	aesEnctypes = []int32{
		etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96,
		etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
	}
	enctypeFamilies = map[string][]int32{
		"default":  append(slices.Clone(aesEnctypes), etypeID.DES3_CBC_SHA1_KD, etypeID.RC4_HMAC),
		"aes":      aesEnctypes,
		"aes-sha1": aesEnctypes[:2],
		"aes-sha2": aesEnctypes[2:],
		"des3":     {etypeID.DES3_CBC_SHA1_KD},
		"rc4":      {etypeID.RC4_HMAC},
	}
)

// parseEnctypes reads MIT's list of names and families, in which a "-" takes some away.
// It leaves out those that the library lacks, such as Camellia.
func parseEnctypes(list string) (ids []int32) {
	separator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	for word := range strings.FieldsFuncSeq(strings.ToLower(list), separator) {
		name := strings.TrimLeft(word, "+-")
		named := enctypeFamilies[name]
		if id := etypeID.EtypeSupported(name); id != 0 {
			named = []int32{id}
		}
		for _, id := range named {
			if word[0] == '-' {
				ids = slices.DeleteFunc(ids, func(other int32) bool { return other == id })
			} else if !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
