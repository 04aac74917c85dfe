package cache

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/lazyregexp"
)

const (
	maxLogDirs   = 64
	maxPathBytes = 4096
)

// A user's or an application's name becomes a folder's, and appears in logs.
var namePattern = lazyregexp.New(`^[^/.\pC\pZ][^/\pC]*$`)

func validate(req *cacheapi.Request) error {
	names := [][2]string{{"lease id", req.ID}, {"user", req.Who.User}}
	if req.App != "" {
		names = append(names, [2]string{"application", req.App})
	}
	for _, n := range names {
		if len(n[1]) > 255 || !namePattern().MatchString(n[1]) {
			return fmt.Errorf("the %s %.80q must be 1 to 255 bytes without slashes or control characters, and not start with a dot or space", n[0], n[1])
		}
	}
	if !slices.Contains([]resource.Fill{"", resource.FillBackground, resource.FillNone, resource.FillEager}, req.Fill) {
		return fmt.Errorf("the fill %.80q is not background, none or eager", req.Fill)
	}
	if n := len(req.Resources) + len(req.Renew); n > resource.MaxPerLease {
		return fmt.Errorf("%d resources are more than a lease's limit of %d", n, resource.MaxPerLease)
	}
	if len(req.LogDirs) > maxLogDirs {
		return fmt.Errorf("%d log directories are more than a lease's limit of %d", len(req.LogDirs), maxLogDirs)
	}
	for _, dir := range req.LogDirs {
		if !path.IsAbs(dir) || len(dir) > maxPathBytes || strings.ContainsRune(dir, 0) {
			return fmt.Errorf("the log directory %.80q must be an absolute path of at most %d bytes", dir, maxPathBytes)
		}
	}
	if req.BestEffort {
		return nil // validateAlone judges each resource by itself
	}
	for _, r := range req.Resources {
		if err := validateResource(req, r); err != nil {
			return err
		}
	}
	return nil
}

func validateResource(req *cacheapi.Request, r resource.Resource) error {
	if r.Visibility == resource.Application && req.App == "" {
		return fmt.Errorf("resource %q: the visibility APPLICATION needs an application id", r.URL)
	}
	return r.Validate()
}

// validateAlone judges one resource of a BestEffort request, and gives it the form that Expand would.
func validateAlone(req *cacheapi.Request, res resource.Resource) (resource.Resource, error) {
	if err := validateResource(req, res); err != nil {
		return res, fmt.Errorf("%w: %w", cacheapi.ErrInvalid, err)
	}
	u, _ := res.Location()
	if path.Base(u.Path) == "*" {
		return res, fmt.Errorf("%w: resource %q: best_effort takes no wildcard", cacheapi.ErrInvalid, res.URL)
	}
	res.URL, res.Link = u.String(), res.LinkName()
	return res, nil
}
