package account

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

const (
	passwd = "\ufeffroot:x:0:0::/root:/bin/sh\r\n#bob:x:7:7::/:\n+::::::\nshort:x\n\n1001:x:5:5::/:\nalice:x:1001:100::/home/alice:/bin/sh"
	group  = "users:x:100:\netl:x:200:bob,alice\r\nother:x:300:alice2\n"
)

// inRoot makes the lookups use a root directory with these files, until the test ends.
func inRoot(t *testing.T, files map[string]string) {
	root := t.TempDir()
	for name, text := range files {
		check.OK(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o755))
		check.OK(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o755))
	}
	before := system
	system = databases{root}
	t.Cleanup(func() { system = before })
}

func wantAccounts(t *testing.T, want map[string]string) {
	t.Helper()
	for user, described := range want {
		found, err := ask(user, true)
		if described == "" {
			check.Error(t, err, ErrUnknown, user)
			continue
		}
		check.OK(t, err)
		check.Equal(t, user, fmt.Sprint(found), described)
	}
}

func TestWithoutGetentTheFilesAnswer(t *testing.T) {
	inRoot(t, map[string]string{"etc/passwd": passwd, "etc/group": group})
	const alice = "{alice 1001 100 [100 200]}"
	wantAccounts(t, map[string]string{"root": "{root 0 0 [0]}", "alice": alice, "1001": alice, "7": "", "short": "", "+": "", "": "", "4242": ""})
}

func TestWithoutFilesNobodyIsKnown(t *testing.T) {
	inRoot(t, nil)
	wantAccounts(t, map[string]string{"root": "", "0": ""})
}

func TestGetentKnowsMoreThanTheFiles(t *testing.T) {
	inRoot(t, map[string]string{"etc/passwd": passwd, "usr/bin/getent": `#!/bin/sh
		case "$*" in
		"passwd carol") echo 'carol:*:70000:70001:From LDAP:/home/carol:/bin/sh' ;;
		"initgroups carol") echo 'carol   70002 70003' ;;
		"passwd broken") exit 3 ;;
		"passwd -"*) echo 'an option was passed' ;;
		*) exit 2 ;;
		esac`})
	wantAccounts(t, map[string]string{"carol": "{carol 70000 70001 [70001 70002 70003]}", "alice": "", "--help": ""})
	_, err := ask("broken", false)
	check.Error(t, err, nil, "getent: exit status 3")
}

func TestGetentWithoutInitgroups(t *testing.T) {
	inRoot(t, map[string]string{"etc/group": group, "bin/getent": `#!/bin/sh
		[ "$*" = "passwd alice" ] && echo alice:x:1001:100::/:/bin/sh`})
	wantAccounts(t, map[string]string{"alice": "{alice 1001 100 [100 200]}"})
}

func FuzzParse(f *testing.F) {
	f.Add(passwd)
	f.Add(group)
	f.Fuzz(func(t *testing.T, text string) {
		for _, fields := range parse(text) {
			if len(fields) < minFields || fields[nameField] == "" {
				t.Errorf("an entry of %q", fields)
			}
		}
	})
}
