// Package scheme is the one list of the URL schemes that yarnfs serves. It links no client, so that
// a URL can be checked anywhere. Package backends has the client of each.
package scheme

import (
	"fmt"
	"strings"
)

// Scheme is a kind of URL.
type Scheme struct {
	Name string
	// Local means the files of this machine. Their URLs name no host, and other nodes cannot read them.
	Local bool
}

// The schemes.
var (
	HDFS   = Scheme{Name: "hdfs"}
	ViewFS = Scheme{Name: "viewfs"}
	File   = Scheme{Name: "file", Local: true}

	All = []Scheme{HDFS, ViewFS, File}
)

// Names lists All.
func Names() (names []string) {
	for _, s := range All {
		names = append(names, s.Name)
	}
	return names
}

// Find returns the scheme of this name.
func Find(name string) (Scheme, error) {
	for _, s := range All {
		if s.Name == name {
			return s, nil
		}
	}
	return Scheme{}, fmt.Errorf("the scheme %q is not supported; use %s://", name, strings.Join(Names(), ":// or "))
}
