package hostfiles

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestAScriptThatFailsIsQuoted(t *testing.T) {
	script := filepath.Join(t.TempDir(), "racks")
	check.OK(t, os.WriteFile(script, []byte("#!/bin/sh\necho no inventory >&2\nexit 3\n"), 0o700))
	_, err := ReadTopology(hadoopconf.FromMap(map[string]string{ScriptKey: script})).Rack(t.Context(), "127.0.0.1")
	check.Error(t, err, nil, script, "exit status 3: no inventory")
}
