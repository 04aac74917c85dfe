package keeper

import (
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/unixsock"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
	"github.com/yarnfs/yarnfs/mount/launch"
)

// standInCommand runs this very binary, under the name from which a reload takes the next.
func standInCommand(name string, held holdings) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", handoff.ServerCommand, "--"+handoff.StandInFlag)
	cmd.Args[0], cmd.Dir, cmd.Stderr = name, "/", os.Stderr
	cmd.ExtraFiles = append([]*os.File{nil}, held.files()...)
	// systemd waits for the unit's next main process, and must not hear from this one.
	cmd.Env = append(os.Environ(), notifySocketEnv+"=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// StandIn is the keeper that a server starts when it has lost its own. It does all that a keeper does,
// until the mount ends or a `yarnfs mount` adopts that. To start, it reads no file that may have changed.
func StandIn(checkConfig func(*hadoopconf.Config) error) error {
	signal.Ignore(syscall.SIGTTOU) // it may share a terminal, in the background
	k, err := newKeeper(Options{CheckConfig: checkConfig})
	if err != nil {
		return err
	}
	k.executable = os.Args[0] // see standInCommand
	held := inherited()
	awaitNeed(held)
	spec, err := k.inherit(held)
	if err != nil || k.memory.CleanedUp.Load() != 0 {
		return err
	}
	k.opts.ConfSource, k.opts.Log, k.log = spec.ConfSource, spec.Log, spec.Log.Logger()
	if handoff.StandIn.Take(k.held.memory) != nil {
		return nil // a spare and the server's stand-in may both come
	}
	if k.opts.Private {
		k.privateLock = launch.TakeOverPrivate(k.opts.LocalDirs)
	}
	k.offer() // before the role, which tells the server's clients that it can be asked
	if handoff.Keeper.Take(k.held.memory) != nil {
		return nil // the mount has been adopted meanwhile
	}
	k.announced = true
	k.log.Warn("the keeper is gone, and a stand-in keeps the mount until `yarnfs mount` adopts it", "pid", os.Getpid())
	if k.isOver() {
		k.cleanUp(k.memory.Finished.Load() == 0)
		return nil
	}
	if k.socket.path != "" && k.socket.info == nil {
		k.memory.Draining.Store(1) // the keeper did not live to publish the socket, so nobody can reach this mount
	}
	return k.keep()
}

// offer gives the holdings to each process of our own user that connects.
func (k *keeper) offer() {
	if k.socket.path == "" {
		return
	}
	path := k.socket.path + adoptionSuffix
	listener, err := listenPrivately(path)
	if err != nil {
		k.log.Error("the mount cannot be adopted", "socket", path, "error", err)
		return
	}
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				k.log.Error("the mount cannot be adopted", "socket", path, "error", err)
				return
			}
			if err := give(conn, k.held); err != nil {
				k.log.Warn("an adoption was refused", "error", err)
			}
			_ = conn.Close()
		}
	}()
}

func listenPrivately(path string) (*net.UnixListener, error) {
	_ = os.Remove(path) // an earlier stand-in's
	file, err := unixsock.Listen(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, err
	}
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	return listener.(*net.UnixListener), nil
}

func give(conn *net.UnixConn, h holdings) error {
	if err := checkPeer(conn); err != nil {
		return err
	}
	rights, err := h.rights()
	if err != nil {
		return err
	}
	_, _, err = conn.WriteMsgUnix([]byte{handoff.Version}, rights, nil)
	return err
}
