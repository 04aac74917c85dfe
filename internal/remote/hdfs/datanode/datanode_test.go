package datanode

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/sasl"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// scripted plays a DataNode's side of a connection.
type scripted struct {
	net.Conn
	script io.Reader
}

func (s scripted) Read(b []byte) (int, error)     { return s.script.Read(b) }
func (scripted) Write(b []byte) (int, error)      { return len(b), nil }
func (scripted) Close() error                     { return nil }
func (scripted) SetReadDeadline(time.Time) error  { return nil }
func (scripted) SetWriteDeadline(time.Time) error { return nil }

func scriptedConn(script []byte) *conn {
	return newConn(scripted{script: bytes.NewReader(script)}, "no..such:1", nil, time.Second)
}

const chunk = 4

func response(firstChunk uint64) []byte {
	info := wire.Message{}.WithBytes(1, wire.Message{}.WithUint(1, 2).WithUint(2, chunk)).WithUint(2, firstChunk)
	return wire.Join(nil, wire.Message{}.WithUint(1, 0).WithBytes(4, info))
}

func packet(offset uint64, data string) []byte {
	var sums []byte
	for part := range slices.Chunk([]byte(data), chunk) {
		sums = binary.BigEndian.AppendUint32(sums, crc32.Checksum(part, crcTables[2]))
	}
	header := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), offset)
	header = protowire.AppendFixed32(protowire.AppendTag(header, 4, protowire.Fixed32Type), uint32(len(data)))
	lengths := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, uint32(4+len(sums)+len(data))), uint16(len(header)))
	return slices.Concat(lengths, header, sums, []byte(data))
}

// readScript reads the 9 bytes from offset 5. The address is one that no name server is asked about.
func readScript(ctx context.Context, script []byte) ([]byte, error) {
	client := NewClient(time.Second, time.Minute)
	defer client.Close()
	client.idle.Put(scriptedConn(script))
	stream, err := client.Read(ctx, Login{}, Replica{Address: "no..such:1"}, 5, 9)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return io.ReadAll(stream)
}

var soundScript = slices.Concat(response(4), packet(4, "456789ab"), packet(12, "cdef"))

func TestNoDamagedOrMisplacedByteIsHandedOut(t *testing.T) {
	const want = "56789abcd"
	got, err := readScript(t.Context(), soundScript)
	check.OK(t, err)
	check.Equal(t, "the range", string(got), want)

	scripts := [][]byte{
		slices.Concat(response(4), packet(0, "01234567"), packet(8, "89abcdef")),
		slices.Concat(response(8), packet(8, "89abcdef")),
		slices.Concat(response(4), packet(4, "456789ab"), packet(12, "")),
	}
	for at := range soundScript {
		damaged := slices.Clone(soundScript)
		damaged[at] ^= 0x10
		scripts = append(scripts, damaged, soundScript[:at])
	}
	for _, script := range scripts {
		got, err := readScript(t.Context(), script)
		if !bytes.HasPrefix([]byte(want), got) || err == nil && len(got) != len(want) {
			t.Errorf("%q gave %q, %v", script, got, err)
		}
	}
}

func TestAnEndedContextGetsNoAnswerFromAnIdleConnection(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := readScript(ended, soundScript)
	check.Error(t, err, context.Canceled)
}

func TestWhenALoginIsMade(t *testing.T) {
	token := wire.Message{}.WithText(1, "identifier").WithText(2, "password")
	key, withSASL := Login{Key: wire.Message{}.WithUint(1, 1)}, Login{SASL: true}
	for name, tc := range map[string]struct {
		login Login
		to    Replica
		want  bool
	}{
		"encryption on a privileged port": {key, Replica{Address: "host:1004"}, true},
		"SASL":                            {withSASL, Replica{Address: "host:9866", Token: token}, true},
		"SASL on a privileged port":       {withSASL, Replica{Address: "host:1004", Token: token}, false},
		"SASL without block tokens":       {withSASL, Replica{Address: "host:9866"}, false},
		"neither":                         {Login{}, Replica{Address: "host:9866", Token: token}, false},
	} {
		digest, _ := tc.login.digest(tc.to)
		check.Equal(t, name, digest != nil, tc.want)
	}
}

func loginScript(qop string) []byte {
	return wire.Join(nil, wire.Message{}.WithText(loginPayload, `realm="0",nonce="n",cipher="rc4",qop="`+qop+`"`), wire.Message{}.WithText(loginPayload, "rspauth=0"))
}

func TestEncryptionRefusesAWeakOrFalseDataNode(t *testing.T) {
	login := Login{Key: wire.Message{}.WithUint(1, 1)}
	check.Error(t, scriptedConn(loginScript("auth,auth-int")).logIn(login, Replica{}), sasl.ErrTooWeak)
	check.Error(t, scriptedConn(loginScript("auth-conf")).logIn(login, Replica{}), sasl.ErrImpostor)
}

func FuzzDataNodeBytes(f *testing.F) {
	f.Add(soundScript)
	f.Add(loginScript("auth-conf"))
	f.Fuzz(func(t *testing.T, script []byte) {
		if got, err := readScript(t.Context(), script); len(got) > 9 || err == nil && len(got) != 9 {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
		if scriptedConn(script).logIn(Login{Key: wire.Message{}.WithUint(1, 1)}, Replica{}) == nil {
			t.Error("a DataNode without the key is accepted")
		}
	})
}
