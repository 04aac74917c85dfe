package keeper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/unixsock"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

const (
	// adoptionSuffix names the socket, beside the control socket, on which a stand-in offers the mount.
	adoptionSuffix = ".adopt"
	askTimeout     = 30 * time.Second
	// A keeper that has just been killed takes a moment to end, and until then has no stand-in.
	askTries = 5
	askPause = 50 * time.Millisecond
)

// adopt takes over the mount that has lost its keeper, if there is one.
func (k *keeper) adopt() (adopted bool, err error) {
	asked := k.opts
	held, fromSystemd := k.takeFromSystemd()
	if !fromSystemd {
		if held, err = askStandIn(asked); err != nil || held.device == nil {
			return false, err
		}
	}
	if _, err := k.inherit(held); err != nil {
		return false, err
	}
	if !slices.Equal(asked.LocalDirs, k.opts.LocalDirs) || asked.Private != k.opts.Private {
		if !fromSystemd {
			return false, fmt.Errorf("the mount on %s has the local dirs %q; to adopt it, give the arguments that it was started with", asked.Socket, k.opts.LocalDirs)
		}
		// A refusal would leave its jobs waiting, while systemd tried again and again.
		k.log.Warn("the mount keeps its local dirs until it is stopped", "local_dirs", k.opts.LocalDirs)
	}
	k.prepareReload()
	if err := k.displaceStandIn(); err != nil {
		return false, err
	}
	if k.isOver() {
		k.cleanUp(true)
		k.forget(asked)
		return false, nil
	}
	k.fromSystemd = fromSystemd
	if handoff.Server.Holder(held.memory) == 0 {
		k.memory.CountLostServer()
	}
	k.log.Info("adopting the mount of a keeper that is gone", "mount_point", k.opts.MountPoint)
	return true, nil
}

// inherit sets the keeper up for a mount that another has made. It changes nothing of that mount.
func (k *keeper) inherit(held holdings) (spec handoff.Spec, err error) {
	k.held, k.served = held, true
	if k.memory, err = handoff.OpenMemory(held.memory); err != nil {
		return spec, err
	}
	if spec, err = k.memory.StoredSpec(held.memory); err != nil {
		return spec, err
	}
	k.opts.MountPoint, k.opts.LocalDirs, k.opts.Socket, k.opts.Private = spec.MountPoint, spec.LocalDirs, spec.Socket, spec.Private
	k.socket = publishedSocket(held.socket, spec.Socket)
	// The server's binary is known to work, and may be on disk no longer.
	k.current, err = k.newGeneration(fmt.Sprintf("/proc/%d/exe", handoff.Server.Holder(held.memory)), spec)
	if err != nil {
		k.current, err = k.newGeneration("/proc/self/exe", spec)
	}
	return spec, err
}

// forget undoes inherit and prepareReload, after the clean-up.
func (k *keeper) forget(asked Options) {
	k.current.close()
	if k.previous != nil {
		k.previous.close()
	}
	_ = k.held.memory.Close()
	k.opts, k.previous, k.served, k.reloadProblem = asked, nil, false, ""
}

// displaceStandIn kills it, since a keeper may die at any moment. The server may start another meanwhile.
func (k *keeper) displaceStandIn() error {
	for {
		if pid := handoff.StandIn.Holder(k.held.memory); pid != 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
			time.Sleep(time.Millisecond)
			continue
		}
		err := handoff.Keeper.Take(k.held.memory)
		if err == nil {
			k.socket.removeOffer()
		}
		if err == nil || handoff.StandIn.Holder(k.held.memory) == 0 {
			return err
		}
	}
}

// askStandIn returns no holdings if no mount answers at the socket, or if that has a keeper.
func askStandIn(opts Options) (holdings, error) {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	client := control.NewClient(opts.Socket)
	defer client.Close()
	for range askTries {
		stats, err := client.Stats(ctx) // to name its keeper, a server that has none starts a stand-in
		if err != nil {
			break
		}
		if point, _ := filepath.EvalSymlinks(opts.MountPoint); point != stats.MountPoint {
			break
		}
		if conn, err := unixsock.Dial(ctx, opts.Socket+adoptionSuffix); err == nil {
			defer conn.Close()
			held, err := receive(conn.(*net.UnixConn))
			if err != nil {
				err = fmt.Errorf("adopt the mount on %s: %w", opts.Socket, err)
			}
			return held, err
		}
		time.Sleep(askPause)
	}
	return holdings{}, nil
}

func receive(conn *net.UnixConn) (holdings, error) {
	if err := checkPeer(conn); err != nil {
		return holdings{}, err
	}
	_ = conn.SetDeadline(time.Now().Add(askTimeout))
	rights := make([]byte, unix.CmsgSpace(4*len(holdings{}.files())))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return holdings{}, err
	}
	files, err := unixsock.ParseFiles(rights[:n], "adopted")
	if err != nil {
		return holdings{}, err
	}
	return sortHoldings(files)
}

// checkPeer is for both ends. Whoever has the device chooses the bytes that every job reads.
func checkPeer(conn *net.UnixConn) error {
	peer, err := unixsock.PeerOf(conn)
	switch {
	case err != nil:
		return err
	case int(peer.UID) != os.Geteuid():
		return fmt.Errorf("only the mount's own user may adopt it, and the other side is uid %d", peer.UID)
	case peer.PID == 0: // keeper and server must be able to name each other
		return errors.New("the other side is in another pid namespace")
	}
	return nil
}
