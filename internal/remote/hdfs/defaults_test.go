package hdfs

import (
	"encoding/binary"
	"io"
	"net"
	"testing"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

// refuseOnce answers a connection's first call as a Router answers one that it lacks.
func refuseOnce(listener net.Listener) error {
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	defer conn.Close()
	const statusError = 1
	reply := wire.Join(nil, wire.Message{}.WithUint(2, statusError).WithText(4, "java.lang.UnsupportedOperationException"))
	if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...)); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}

func TestARouterIsAskedOnceWhatItIs(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check.OK(t, err)
	defer listener.Close()
	served := inBackground(func() error { return refuseOnce(listener) })
	backend := newBackend(t, "")
	h, err := backend.open(parseURL(t, "hdfs://"+listener.Addr().String()), remotetest.Stranger)
	check.OK(t, err)

	for range 2 {
		router, err := h.isRouter(t.Context(), h.firstRetrier("/"))
		check.OK(t, err)
		check.Equal(t, "it is a Router", router, true)
	}
	_, err = h.transferKey(t.Context(), h.firstRetrier("/"))
	check.Error(t, err, remote.ErrUnsupported, "through a Router")
	check.Equal(t, "the calls", backend.NameNodeCalls(), 1)
	backend.Close()
	check.OK(t, served())
}
