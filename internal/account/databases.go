package account

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	lookupTimeout = 10 * time.Second

	// The exit statuses of getent.
	unknownDatabase = 1
	keyNotFound     = 2

	// An entry of passwd or group has its name first, and its number third. A group's members come fourth.
	nameField, numberField, membersField, minFields = 0, 2, 3, 4
)

// errNoGetent means that only the files can answer.
var errNoGetent = errors.New("getent cannot answer")

// databases are passwd and group, below a root directory. They are asked through getent, because a static binary
// sees neither LDAP nor SSSD by itself. Small images lack that program, and then the files in /etc are read.
type databases struct{ root string }

var system = databases{"/"}

// entry returns the fields of the entry with a name or a number.
func (d databases) entry(database, key string) ([]string, error) {
	text, err := d.getent(database, key)
	if errors.Is(err, errNoGetent) {
		return d.entryInFile(database, key)
	} else if err != nil {
		return nil, err
	}
	entries := parse(text)
	if len(entries) == 0 {
		return nil, fmt.Errorf("look up the user %q: getent answered %q", key, text)
	}
	return entries[0], nil
}

func (d databases) entryInFile(database, key string) ([]string, error) {
	entries, err := d.read(database)
	if err != nil {
		return nil, err
	}
	field := nameField
	if strings.Trim(key, "0123456789") == "" {
		field = numberField
	}
	for _, fields := range entries {
		if key != "" && fields[field] == key {
			return fields, nil
		}
	}
	return nil, fmt.Errorf("%w: %q", ErrUnknown, key)
}

// memberships returns the numbers of the groups that list a user.
func (d databases) memberships(name string) (numbers []string, err error) {
	text, err := d.getent("initgroups", name)
	if !errors.Is(err, errNoGetent) {
		return strings.Fields(strings.TrimPrefix(text, name)), err
	}
	groups, err := d.read("group")
	for _, fields := range groups {
		if slices.Contains(strings.Split(fields[membersField], ","), name) {
			numbers = append(numbers, fields[numberField])
		}
	}
	return numbers, err
}

func (d databases) getent(database, key string) (string, error) {
	// Alpine's getent takes "--" for a key, so a key that looks like an option cannot be passed.
	if strings.HasPrefix(key, "-") {
		return "", fmt.Errorf("%w: %q", ErrUnknown, key)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	for _, dir := range []string{"usr/bin", "bin"} { // not $PATH, since root acts on the answer
		out, err := exec.CommandContext(ctx, filepath.Join(d.root, dir, "getent"), database, key).Output()
		exit, exited := errors.AsType[*exec.ExitError](err)
		switch {
		case err == nil:
			return strings.TrimSpace(string(out)), nil
		case errors.Is(err, fs.ErrNotExist):
		case exited && exit.ExitCode() == keyNotFound:
			return "", fmt.Errorf("%w: %q", ErrUnknown, key)
		case exited && exit.ExitCode() == unknownDatabase && database == "initgroups": // which only glibc has
			return "", errNoGetent
		default:
			return "", fmt.Errorf("look up the user %q: getent: %w", key, err)
		}
	}
	return "", errNoGetent
}

// read gives no entries for a file that is missing.
func (d databases) read(database string) ([][]string, error) {
	text, err := os.ReadFile(filepath.Join(d.root, "etc", database))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("look up a user: %w", err)
	}
	return parse(string(text)), nil
}

// parse skips comments, lines that are too short, and those that refer to NIS.
func parse(text string) (entries [][]string) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) >= minFields && strings.IndexAny(fields[nameField], "#+-") != 0 && fields[nameField] != "" {
			entries = append(entries, fields)
		}
	}
	return entries
}
