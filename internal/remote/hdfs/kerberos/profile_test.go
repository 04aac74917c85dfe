package kerberos

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestIncludes(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"b-plain_1", "a.conf", "c.d.conf", ".hidden.conf", "x.conf~", "x.rpmnew", "x y", "folder/x"} {
		writeFile(t, dir+"/d/"+name, "[realms]\nR = {\nkdc = "+name+"\n}")
	}
	writeFile(t, dir+"/one", "[libdefaults]\ndefault_realm = SECOND\n[other]\n")
	text := fmt.Sprintf("\ufeff[libdefaults]\n default_realm = FIRST # why\ninclude %[1]s/one\n clockskew = \"7\"\nincludedir %[1]s/d\n"+
		"[realms]*\nR =\n{\n auth_to_local_names = {\n kdc = no\n }\n auth_to_local = RULE:[1:$1](.{3})s/@.*//\n kdc = [::1]\n kdc = k:750\n}*\n", dir)
	p, err := readProfile(writeFile(t, dir+"/main", strings.ReplaceAll(text, "\n", "\r\n")))
	check.OK(t, err)
	conf, err := p.config()
	check.OK(t, err)
	check.Equal(t, "the default realm", conf.LibDefaults.DefaultRealm, "FIRST")
	check.Equal(t, "a setting after an include", conf.LibDefaults.Clockskew.Seconds(), 7)
	check.Equal(t, "the KDCs", fmt.Sprint(conf.Realms[0].KDC), "[a.conf:88 b-plain_1:88 c.d.conf:88 [::1]:88 k:750]")
}

func TestBadProfiles(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/d/back", "include "+dir+"/link")
	writeFile(t, dir+"/empty", "")
	check.OK(t, os.Symlink(dir+"/main", dir+"/link"))
	for text, want := range map[string]string{
		"includedir " + dir + "/d":                        "link includes itself",
		"\ninclude " + dir + "/missing":                   "main:2: stat " + dir + "/missing",
		"includedir " + dir + "/missing":                  "no such file",
		strings.Repeat("include "+dir+"/empty\n", 300):    "more than 256 files",
		"[libdefaults\n":                                  "main:1: the section's name lacks its ]",
		"[libdefaults]\nforwardable":                      "main:2: expected name = value",
		"[realms]\n}":                                     "closes nothing",
		"[realms]\n" + strings.Repeat("a = {\n", 100_000): "nested",
		"[libdefaults]\npermitted_enctypes = camellia":    "permitted_enctypes",
	} {
		p, err := readProfile(writeFile(t, dir+"/main", text))
		if err == nil {
			_, err = p.config()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", text, err, want)
		}
	}
	_, err := readProfile(dir + "/a:" + dir + "/b")
	check.Error(t, err, errNoProfile, dir+"/a")
}

func FuzzProfile(f *testing.F) {
	f.Add("[libdefaults]\npermitted_enctypes = DEFAULT -rc4,+aes\n[realms]\nR = {\nkdc = k\n}\n[domain_realm]\n.a = R", "b..a.")
	f.Fuzz(func(t *testing.T, text, host string) {
		var p profile
		parser := profileParser{include: func(string, bool) error { return nil }, add: func(r relation) { p = append(p, r) }}
		for line := range strings.SplitSeq(text, "\n") {
			if parser.parseLine(line) != nil {
				return
			}
		}
		_, _ = p.config()
		if realm := p.realmOf(host); !strings.Contains(text, realm) {
			t.Errorf("the realm %q is made up", realm)
		}
	})
}

func TestPatterns(t *testing.T) {
	for pattern, want := range map[string]bool{
		"*": true, "hdfs/*@A.B": true, "{nn,hdfs}/n?.x@*": true, "hdfs/n[0-3].x@A.B": true, `hdfs/n1\.x@*`: true,
		"hdfs": false, "hdfs/n[!0-3]*": false, "hdfs/n1.x@A?": false, "hdf./*": false, "nn/*,*": false,
	} {
		compiled, err := CompilePattern(pattern)
		check.OK(t, err)
		check.Equal(t, pattern, compiled.MatchString("hdfs/n1.x@A.B"), want)
	}
	for _, pattern := range []string{"{a,b", "[a", "[z-a]"} {
		if _, err := CompilePattern(pattern); err == nil {
			t.Errorf("%q was accepted", pattern)
		}
	}
}

func FuzzCompilePattern(f *testing.F) {
	f.Add(`{a,b}/[!x]?*\*`)
	f.Fuzz(func(t *testing.T, pattern string) {
		compiled, err := CompilePattern(pattern)
		if err == nil && !strings.ContainsAny(pattern, `\[{*?`) && !compiled.MatchString(pattern) {
			t.Errorf("%q does not match itself", pattern)
		}
	})
}
