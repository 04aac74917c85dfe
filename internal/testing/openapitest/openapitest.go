// Package openapitest holds docs/openapi.yaml against the daemons.
package openapitest

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// nodeTag marks the node agent's routes. All others are the resource manager's.
const nodeTag = "node"

// Load reads and validates the description. root is the way from the test's folder to the module's.
func Load(tb testing.TB, root string) *openapi3.T {
	tb.Helper()
	doc, err := openapi3.NewLoader().LoadFromFile(root + "/docs/openapi.yaml")
	if err == nil {
		err = doc.Validate(tb.Context())
	}
	if err != nil {
		tb.Fatal(err)
	}
	return doc
}

// SameRoutes fails the test unless a daemon's patterns below api.Prefix are those that are described.
func SameRoutes(tb testing.TB, doc *openapi3.T, onNode bool, patterns []string) {
	tb.Helper()
	var described, served []string
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			if slices.Contains(operation.Tags, nodeTag) == onNode {
				described = append(described, unnamed(method+" "+api.Prefix+path))
			}
		}
	}
	for _, pattern := range patterns {
		if strings.Contains(pattern, api.Prefix) {
			served = append(served, unnamed(pattern))
		}
	}
	slices.Sort(described)
	slices.Sort(served)
	if !slices.Equal(described, served) {
		tb.Errorf("docs/openapi.yaml describes\n%s\nand the daemon serves\n%s", strings.Join(described, "\n"), strings.Join(served, "\n"))
	}
}

var wildcard = regexp.MustCompile(`{[^}]*}`)

func unnamed(pattern string) string { return wildcard.ReplaceAllString(pattern, "{}") }
