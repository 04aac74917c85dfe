package scheduler

import (
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/openapitest"
)

func TestEachRouteIsDescribed(t *testing.T) {
	var patterns []string
	for _, r := range (&server{services: new(services)}).routes() {
		patterns = append(patterns, r.pattern)
	}
	openapitest.SameRoutes(t, openapitest.Load(t, ".."), false, patterns)
}
