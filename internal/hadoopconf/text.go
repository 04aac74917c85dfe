package hadoopconf

import (
	"fmt"
	"maps"
)

// WithText returns a copy in which the keys of one more XML file override those of c. name is for messages.
func (c *Config) WithText(name string, text []byte) (*Config, error) {
	if len(text) > maxInputBytes {
		return nil, fmt.Errorf("%s: the configuration is larger than %d MiB", name, maxInputBytes>>20)
	}
	l := newLoader()
	maps.Copy(l.config.settings, c.settings)
	if err := l.parse(name, text, document.element); err != nil {
		return nil, err
	}
	return l.config, l.config.expand()
}
