package notfound

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhy(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755) }
	if err := errors.Join(
		os.MkdirAll(dir+"/env/nested/bin", 0o755), os.Symlink("/absent/python3", dir+"/env/nested/bin/python3"),
		os.Symlink("python3", dir+"/env/nested/bin/python"),
		write("packed", "\x7fELF"), write("dos.sh", "#!/bin/sh\r\n"), write("moved.py", "#!/absent/python3\n"),
		write("e.zip", ""), os.Symlink("e.zip", dir+"/zipped"),
	); err != nil {
		t.Fatal(err)
	}
	for command, want := range map[string]string{
		"./job.py":              "holds only dos.sh, e.zip, env, moved.py, packed, zipped; name a link as in --archives env.tar.gz#env",
		"env/bin/python":        "env holds only nested; write env/nested/bin/python,",
		"env/nested/bin/python": "link to /absent/python3",
		"packed/bin/python":     "packed is a file; an archive stays packed unless",
		"zipped/bin/python":     "zipped is a file; only what --archives names",
		"env/python -V":         "words of their own",
		"/absent/python3":       "there is no /absent",
		"dos.sh":                "write ./dos.sh",
		"./dos.sh":              "LF line ends",
		dir + "/moved.py":       `"/absent/python3", is missing`,
		"./packed":              "dynamic loader",
	} {
		if got := Why(dir, command); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}
