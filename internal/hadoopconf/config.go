// Package hadoopconf reads Hadoop's XML configuration files by the rules of
// Hadoop's own Configuration class, so that yarnfs can share a cluster's files.
//
// Load gives a Config, whose values are text with their variables expanded. A Reader parses them, and collects
// the errors. A value that Hadoop would start with is never an error: it gets a warning, through WarningTo.
package hadoopconf

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Config is an immutable set of keys and values, safe for concurrent use.
// The zero value is empty.
type Config struct {
	settings map[string]setting
	warnings []string
	// warn is set by WarningTo.
	warn func(text string)

	dir       string
	overrides []string
	// homeDir is the absolute dir. Unlike dir, it is carried to another process.
	homeDir string
	files   FileSet
}

type setting struct {
	Value  string `json:"value"`
	Origin string `json:"origin"` // "file:line" or "-D", for messages
	// Spaced means that Value began with a space before it was trimmed, and not as the indentation of a line.
	// That matters in an access list.
	Spaced bool `json:"spaced,omitempty"`
	// Unexpanded says why Value still has its variables. As in Hadoop, that is an error only once it is read.
	Unexpanded string `json:"unexpanded,omitempty"`
}

// FromMap makes a Config of values. If they cannot be expanded, they stay as
// they are and Warnings says why.
func FromMap(values map[string]string) *Config {
	c := withDefaults()
	for key, value := range values {
		c.settings[currentName(key)] = setting{Value: value, Origin: "the program"}
	}
	if err := c.expand(); err != nil {
		c.warnf("%v", err)
	}
	return c
}

// Set returns a copy in which key has this value, as it is. Reload does not keep it.
func (c *Config) Set(key, value string) *Config {
	changed := *c
	changed.settings = make(map[string]setting, len(c.settings)+1)
	maps.Copy(changed.settings, c.settings)
	changed.settings[key] = setting{Value: value, Origin: "the program"}
	return &changed
}

// withDefaults holds the one key of core-default.xml that site files commonly refer to.
func withDefaults() *Config {
	return &Config{settings: map[string]setting{
		"hadoop.tmp.dir": {Value: "/tmp/hadoop-${user.name}", Origin: "Hadoop's defaults"},
	}}
}

// Get returns the key's value, expanded and trimmed, or "" if it is unset.
func (c *Config) Get(key string) string {
	return c.settings[key].Value
}

// ACL is Get for an access list, "users groups", in which a leading space means that there are no users.
func (c *Config) ACL(key string) string {
	if c.settings[key].Spaced {
		return " " + c.Get(key)
	}
	return c.Get(key)
}

// Lookup is Get that also tells whether the key is set.
func (c *Config) Lookup(key string) (string, bool) {
	s, ok := c.settings[key]
	return s.Value, ok
}

// Origin tells where the key was set: "file:line" or "-D".
func (c *Config) Origin(key string) string {
	return c.settings[key].Origin
}

// Keys lists the keys that begin with prefix, in order.
func (c *Config) Keys(prefix string) []string {
	var keys []string
	for key := range c.settings {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Dir is the directory that was read, if any.
func (c *Config) Dir() string { return c.dir }

// Files are those that were read or looked for.
func (c *Config) Files() FileSet { return slices.Clone(c.files) }

// Invalid returns the error for a key whose value is not what is wanted. It names where that was set.
func (c *Config) Invalid(key, want string) error {
	s, set := c.settings[key]
	if !set {
		return fmt.Errorf("%s is not set; want %s", key, want)
	}
	if s.Unexpanded != "" {
		return fmt.Errorf("%s: %s: %s", s.Origin, key, s.Unexpanded)
	}
	return fmt.Errorf("%s: %s is %q; want %s", s.Origin, key, s.Value, want)
}

// Strings splits the key's value at commas, trims the parts and drops empty ones.
func (c *Config) Strings(key string) []string { return SplitList(c.Get(key)) }

// SplitList is Strings for a list that comes from elsewhere than a key.
func SplitList(text string) (parts []string) {
	for part := range strings.SplitSeq(text, ",") {
		part = strings.TrimSpace(part)
		if part != "" {
			parts = append(parts, part)
		}
	}
	return parts
}

// StringsOr is Strings with a default, whose parts lie between commas or blanks. Only a key that is unset
// gets the default, so that -D key= empties the list.
func (c *Config) StringsOr(key, def string) []string {
	if _, set := c.Lookup(key); set {
		return c.Strings(key)
	}
	return strings.FieldsFunc(def, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

// All returns a copy of every key with its expanded value.
func (c *Config) All() map[string]string {
	values := make(map[string]string, len(c.settings))
	for key, s := range c.settings {
		values[key] = s.Value
	}
	return values
}

// Warnings lists what loading accepted but is probably not what its author meant. See also WarningTo.
func (c *Config) Warnings() []string {
	return slices.Clone(c.warnings)
}

// homeDirKey holds homeDir in JSON. No property has this name.
const homeDirKey = ""

// MarshalJSON writes the expanded values and their origins, so that another
// process sees the same configuration whatever its user and environment.
func (c *Config) MarshalJSON() ([]byte, error) {
	if c.homeDir == "" {
		return json.Marshal(c.settings)
	}
	settings := maps.Clone(c.settings)
	settings[homeDirKey] = setting{Value: c.homeDir}
	return json.Marshal(settings)
}

// UnmarshalJSON reads what MarshalJSON wrote. Warnings are not carried over.
func (c *Config) UnmarshalJSON(data []byte) error {
	*c = Config{}
	err := json.Unmarshal(data, &c.settings)
	c.homeDir = c.settings[homeDirKey].Value
	delete(c.settings, homeDirKey)
	return err
}

func (c *Config) warnf(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}
