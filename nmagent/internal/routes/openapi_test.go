package routes

import (
	"maps"
	"slices"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/openapitest"
)

func TestEachRouteIsDescribed(t *testing.T) {
	openapitest.SameRoutes(t, openapitest.Load(t, "../../.."), true, slices.Collect(maps.Keys(new(Server).ownRoutes())))
}
