package queues

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Queue gives a configured queue by its full path, or nil.
func (c *Config) Queue(path string) *Queue { return c.byPath[path] }

// Resolve gives the configured queue, or else a new dynamic leaf, below dynamic parents if need be.
// A dynamic queue knows its parent, but is not among its Children.
func (c *Config) Resolve(path string) (*Queue, error) {
	if q := c.byPath[path]; q != nil {
		return q, nil
	}
	if strings.Count(path, ".") > maxDepth {
		return nil, fmt.Errorf("queue %.100q is more than %d deep", path, maxDepth)
	}
	q, rest := c.nearest(path)
	if q == nil || c.Kind == FIFO {
		return nil, fmt.Errorf("there is no queue %q", path)
	}
	if !q.IsParent {
		return nil, fmt.Errorf("queue %q cannot be made, because %s is a leaf", path, q.Path)
	}
	names := strings.Split(rest, ".")
	for i, name := range names {
		err := checkName(name)
		if err != nil {
			return nil, fmt.Errorf("queue %q: %w", path, err)
		}
		leaf := i == len(names)-1
		if c.Kind == Fair {
			q, err = c.dynamicFair(q, name, leaf)
		} else {
			q, err = dynamicCapacity(q, name, leaf)
		}
		if err != nil {
			return nil, err
		}
	}
	return q, nil
}

// nearest gives the deepest configured queue on a path, and what follows it.
func (c *Config) nearest(path string) (q *Queue, rest string) {
	for end := len(path); end > 0; end = strings.LastIndexByte(path[:end], '.') {
		if q := c.byPath[path[:end]]; q != nil {
			return q, strings.TrimPrefix(path[end:], ".")
		}
	}
	return nil, path
}

func checkName(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New("a name cannot be empty")
	case strings.Contains(name, "."):
		return errors.New("a name cannot hold a period; nest the queues instead")
	case strings.TrimSpace(name) != name || strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("a name cannot begin or end with a space, or hold a control character")
	case len(name) > maxNameBytes:
		return fmt.Errorf("a name may have up to %d bytes", maxNameBytes)
	}
	return nil
}

// Admit gives the full path of the leaf that u's application goes to, if they may submit there.
func (c *Config) Admit(u User, requested string) (string, error) {
	path, err := DefaultPath, error(nil)
	switch c.Kind {
	case Fair:
		path, err = c.placeFair(u, cmp.Or(requested, defaultName))
	case Capacity:
		path, err = c.placeCapacity(u, requested)
	case FIFO:
	}
	if err != nil {
		return "", refusal(err)
	}
	return c.enter(u, path)
}

// Target is Admit for a move, to which no placement rule applies.
func (c *Config) Target(u User, requested string) (string, error) {
	path, err := fullPath(requested), error(nil)
	switch c.Kind {
	case Capacity:
		path, err = c.findCapacity(requested)
	case FIFO:
		err = errors.New("the FIFO scheduler has one queue, so an application cannot move")
	case Fair:
	}
	if err != nil {
		return "", refusal(err)
	}
	return c.enter(u, path)
}

func (c *Config) enter(u User, path string) (string, error) {
	q, err := c.Resolve(path)
	if err != nil {
		return "", refusal(err)
	}
	if q.IsParent {
		return "", api.Errorf(api.BadRequest, "%s is not a leaf queue, and only those take applications", path)
	}
	if err := c.checkSubmitter(u, q); err != nil {
		return "", err
	}
	return path, nil
}

func refusal(err error) error {
	if _, ok := errors.AsType[*api.Error](err); ok {
		return err
	}
	return api.Errorf(api.BadRequest, "%v", err)
}

func fullPath(name string) string {
	if name == RootPath || strings.HasPrefix(name, RootPath+".") {
		return name
	}
	return RootPath + "." + name
}
