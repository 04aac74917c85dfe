package hostfiles

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

// A file that Windows has saved names the same hosts.
func FuzzHostFile(f *testing.F) {
	for _, seed := range []string{"a B,c # d\ne", "<hosts><host><name>a,b</name><timeout>-1</timeout></host></hosts>", "<x", ""} {
		f.Add(seed)
	}
	name := filepath.Join(f.TempDir(), "hosts")
	conf := hadoopconf.FromMap(map[string]string{ExcludeKey: name})
	f.Fuzz(func(t *testing.T, text string) {
		_ = os.WriteFile(name, []byte(text), 0o600)
		clean, err := readListFile(conf, ExcludeKey).parse()
		if err != nil || !utf8.ValidString(text) || strings.HasPrefix(text, "\ufeff") || strings.Contains(text, "\r") {
			return
		}
		_ = os.WriteFile(name, []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600)
		if saved, err := readListFile(conf, ExcludeKey).parse(); err != nil || !maps.Equal(saved, clean) {
			t.Errorf("got %v, %v; want %v", saved, err, clean)
		}
	})
}

func TestAHostFileThatIsGoneLeavesTheListsAsTheyWere(t *testing.T) {
	include := filepath.Join(t.TempDir(), "include")
	_ = os.WriteFile(include, []byte("a"), 0o600)
	conf := hadoopconf.FromMap(map[string]string{IncludeKey: include, ExcludeKey: include + ".absent"})
	for _, before := range []manager.Hosts{{}, {Include: hostList{"b": 0}}} {
		if got, err := ReadLists(conf, before); err != nil || !reflect.DeepEqual(got, before) {
			t.Errorf("got %v, %v; want %v", got, err, before)
		}
	}
	if _, err := ReloadLists(conf); err == nil {
		t.Error("a reload takes the lists without the file")
	}
}

func TestHostFileInXMLAsItIsSaved(t *testing.T) {
	name := filepath.Join(t.TempDir(), "hosts.xml")
	read := func(label string, as encoding.Encoding, timeout string) (map[string]time.Duration, error) {
		text, _ := as.NewEncoder().String(`<?xml version="1.0" encoding="` + label + `"?>` + "\r\n<hosts><!-- Zürich -->\r\n" +
			"<host><name>A, b</name></host><host><name>c</name><timeout> " + timeout + " </timeout></host></hosts>")
		_ = os.WriteFile(name, []byte(text), 0o600)
		return readListFile(hadoopconf.FromMap(map[string]string{ExcludeKey: name}), ExcludeKey).parse()
	}
	want := map[string]time.Duration{"a": 0, "b": 0, "c": time.Minute}
	for label, as := range map[string]encoding.Encoding{
		"UTF-8": unicode.UTF8BOM, "UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "ISO-8859-1": charmap.ISO8859_1,
	} {
		if got, err := read(label, as, "60"); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %v, %v", label, got, err)
		}
	}
	if _, err := read("UTF-8", unicode.UTF8, "1h"); err == nil || !strings.Contains(err.Error(), name+`:3: <timeout> is "1h"`) {
		t.Errorf("got %v", err)
	}
}
