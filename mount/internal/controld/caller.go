package controld

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/unixsock"
	"github.com/yarnfs/yarnfs/mount/control"
)

var errForbidden = errors.New("forbidden")

// caller is a peer, with its name and rights.
type caller struct {
	unixsock.Peer
	name string
	// privileged is root, the mount's own user, or a service user.
	privileged bool
}

func (s *Server) identify(p unixsock.Peer) (caller, error) {
	name, err := account.NameOf(p.UID)
	privileged := p.UID == 0 || int(p.UID) == os.Geteuid() || slices.Contains(s.serviceUsers, name)
	return caller{Peer: p, name: name, privileged: privileged}, err
}

func (c caller) filter() cacheapi.Filter { return cacheapi.Filter{All: c.privileged, UID: c.UID} }

func (c caller) identity(tokens []byte) remote.Identity {
	return remote.Identity{User: c.name, UID: c.UID, GID: c.GID, Groups: c.Groups, Tokens: tokens}
}

// mayTake keeps the ids of containers, which anyone can foresee, for the agents that start them.
func (c caller) mayTake(lease string) error {
	if c.privileged || !strings.HasPrefix(lease, "container_") {
		return nil
	}
	return fmt.Errorf("%w: only root and those in %s may take a lease whose id starts with container_", errForbidden, account.ServiceUsersKey)
}

// mayManage refuses even the lease's reader: a container must not release what its agent holds for it.
func (c caller) mayManage(l cacheapi.Lease) error {
	if c.privileged || l.Caller == c.UID {
		return nil
	}
	return fmt.Errorf("%w: the lease %q is another user's", errForbidden, l.ID)
}

// lessee settles whose rights a lease has.
func (c caller) lessee(req *control.LeaseRequest) (remote.Identity, error) {
	who := c.identity(req.Tokens)
	otherUser := req.User != "" && req.User != c.name
	otherReader := req.Reader != "" && req.Reader != c.name && req.Reader != strconv.Itoa(int(c.UID))
	if !otherUser && !otherReader {
		return who, nil
	}
	if !c.privileged {
		return who, fmt.Errorf("%w: %s may not lease as another user; only root and those in %s may. "+
			"If %[2]s runs a NodeManager, add it to that key in the mount's configuration, and send the mount SIGHUP",
			errForbidden, c.name, account.ServiceUsersKey)
	}
	if otherUser {
		who.User = req.User
	}
	reader, err := c.otherReader(req, otherReader)
	switch {
	case err != nil || reader == nil || reader.UID == c.UID:
		return who, err
	case os.Geteuid() != 0:
		return who, fmt.Errorf("%w: only a mount that root runs can serve another Unix user", errForbidden)
	case reader.UID == 0:
		return who, fmt.Errorf("%w: only root may lease with root's rights", errForbidden)
	}
	who.UID, who.GID, who.Groups = reader.UID, reader.GID, reader.Groups
	return who, nil
}

// otherReader returns the account that a privileged caller names, or nil for the caller's own.
func (c caller) otherReader(req *control.LeaseRequest, named bool) (*account.Account, error) {
	if !named {
		if req.Reader != "" || os.Geteuid() != 0 {
			return nil, nil
		}
		a, err := account.Lookup(req.User)
		if errors.Is(err, account.ErrUnknown) || err == nil && a.Name != req.User {
			return nil, nil
		}
		return &a, err
	}
	a, err := account.Lookup(req.Reader)
	if errors.Is(err, account.ErrUnknown) {
		uid, notNumber := strconv.ParseUint(req.Reader, 10, 31)
		if notNumber != nil {
			return nil, fmt.Errorf("%w: reader: %w", cacheapi.ErrInvalid, err)
		}
		return &account.Account{UID: uint32(uid), GID: account.Nobody}, nil
	}
	return &a, err
}
