// Package account looks up Unix users, those of a directory service included.
package account

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/recent"
)

const (
	remembered    = time.Minute
	maxRemembered = 10_000
)

// Nobody is the uid, and the gid, that has no rights of its own.
const Nobody = 65534

// ErrUnknown means that there is no such user.
var ErrUnknown = errors.New("no such Unix user")

// Account is a Unix user.
type Account struct {
	Name     string
	UID, GID uint32
	Groups   []uint32
}

type question struct {
	user       string
	withGroups bool // which a directory service is slow to list
}

var (
	// answers holds functions, so that those who ask the same question at once share one lookup.
	answers = recent.New[question, func() (Account, error)](maxRemembered, remembered)
	// adding is held from a miss in answers until the Put that follows it.
	adding sync.Mutex
)

// Lookup finds a user by name or decimal uid, and remembers the answer for a minute.
func Lookup(user string) (Account, error) { return lookup(question{user, true}) }

func lookup(q question) (Account, error) {
	adding.Lock()
	answer, ok := answers.Get(q)
	if !ok {
		answer = sync.OnceValues(func() (Account, error) { return ask(q.user, q.withGroups) })
		answers.Put(q, answer)
	}
	adding.Unlock()
	found, err := answer()
	if err != nil && !errors.Is(err, ErrUnknown) {
		answers.Remove(q)
	}
	return found, err
}

// NameOf returns a uid's name, or its number if it has none.
func NameOf(uid uint32) (string, error) {
	number := strconv.FormatUint(uint64(uid), 10)
	a, err := lookup(question{user: number})
	if errors.Is(err, ErrUnknown) {
		return number, nil
	}
	return a.Name, err
}

// Self describes this process's user, with the groups that the process has.
func Self() (Account, error) {
	a := Account{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	groups, err := os.Getgroups()
	if err != nil {
		return a, err
	}
	for _, g := range groups {
		a.Groups = append(a.Groups, uint32(g))
	}
	a.Name, err = NameOf(a.UID)
	return a, err
}

func ask(user string, withGroups bool) (Account, error) {
	fields, err := system.entry("passwd", user)
	if err != nil {
		return Account{}, err
	}
	numbers := fields[2:4:4]
	if withGroups {
		memberships, err := system.memberships(fields[0])
		if err != nil {
			return Account{}, err
		}
		numbers = append(numbers, memberships...)
	}
	var ids []uint32
	for _, text := range numbers {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return Account{}, fmt.Errorf("look up the user %q: %w", user, err)
		}
		ids = append(ids, uint32(id))
	}
	return Account{Name: fields[0], UID: ids[0], GID: ids[1], Groups: ids[1:]}, nil
}

// ServiceUsersKey names the users who may act for others, and whose sidecars are trusted.
const ServiceUsersKey = "yarnfs.service-users"
