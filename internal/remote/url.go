package remote

import (
	"cmp"
	"net/url"
	"path"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
)

// Join adds path elements, which need no escaping, to a URL.
func Join(dir string, names ...string) string {
	u, err := url.Parse(dir)
	if err != nil {
		return dir // its first use reports it
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: path.Join(u.Path, path.Join(names...))}).String()
}

// UserDir is a user's own folder in root. No name leads out of root, or to another's folder.
func UserDir(root, user string) string {
	name := strings.NewReplacer("%", "%25", "/", "%2F", ":", "%3A").Replace(user)
	if rest, hidden := strings.CutPrefix(name, "."); hidden || name == "" {
		name = "%2E" + rest
	}
	return Join(root, name)
}

// IsLocal reports whether a URL names a file of this machine.
func IsLocal(location string) bool {
	name, _, _ := strings.Cut(location, ":")
	kind, _ := scheme.Find(name)
	return kind.Local
}

// ConfiguredDir gives the URL of the directory in key. As in Hadoop, a plain path lies on fs.defaultFS.
func ConfiguredDir(conf *hadoopconf.Config, key, fallback string) (string, error) {
	text, home := cmp.Or(conf.Get(key), fallback), conf.Get("fs.defaultFS")
	if path.IsAbs(text) && home != "" && !IsLocal(home) {
		kind, _, _ := strings.Cut(home, ":")
		text = kind + "://" + (&url.URL{Path: text}).EscapedPath()
	}
	dir, err := resource.Parse(text, resource.File, home)
	if err != nil || dir.Link != "" || !path.IsAbs(text) && !strings.Contains(text, ":/") {
		return "", conf.Invalid(key, "an hdfs://, viewfs:// or file:// URL, or an absolute path on an fs.defaultFS of such a kind")
	}
	return Join(dir.URL), nil
}

// RootOf is the root of the file system that a URL lies on.
func RootOf(location string) string {
	u, err := url.Parse(location)
	if err != nil {
		return location // its first use reports it
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: "/"}).String()
}
