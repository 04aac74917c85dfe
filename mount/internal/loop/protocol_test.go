package loop

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
)

func TestInitAsksForTheLongestRequestTimeout(t *testing.T) {
	for offered, want := range map[uint32]uint16{0: 0, fuse.CAP_REQUEST_TIMEOUT >> 32: math.MaxUint16} {
		in := fuse.InitIn{Major: 7, Minor: 43, Flags: fuse.CAP_NO_OPEN_SUPPORT | fuse.CAP_INIT_EXT, Flags2: offered}
		in.Opcode, in.Length = opInit, uint32(binary.Size(in))
		request, err := binary.Append(nil, binary.NativeEndian, in)
		if err != nil {
			t.Fatal(err)
		}
		_, reply, err := newProtocol(nil, request)
		if err != nil {
			t.Fatal(err)
		}
		// The places of flags2 and request_timeout in struct fuse_init_out.
		flags2, timeout := binary.NativeEndian.Uint32(reply[outHeaderSize+32:]), binary.NativeEndian.Uint16(reply[outHeaderSize+40:])
		if flags2 != offered || timeout != want {
			t.Errorf("offered %#x: got the flags %#x and %d s, want %d s", offered, flags2, timeout, want)
		}
	}
}
