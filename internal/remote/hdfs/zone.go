package hdfs

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// zoneCipher encrypts and decrypts one file in an encryption zone. DataNodes see only the ciphertext.
type zoneCipher struct {
	keyName string // of the zone
	keyBits int
	block   cipher.Block
	iv      []byte
}

// zoneCipher asks the KMS about a FileEncryptionInfoProto. It gives nil if there is none.
func (h *hdfsFS) zoneCipher(ctx context.Context, retries *retrier, encryption wire.Message) (*zoneCipher, error) {
	if encryption == nil {
		return nil, nil
	}
	key, err := h.decryptKey(ctx, retries, encryption)
	if err != nil {
		return nil, err
	}
	z := &zoneCipher{keyName: encryption.Text(encryptionZoneKey), keyBits: 8 * len(key), iv: encryption.Bytes(encryptionIV)}
	if len(z.iv) != aes.BlockSize {
		return nil, errors.New("the NameNode's description of the file's encryption is malformed")
	}
	z.block, err = aes.NewCipher(key)
	return z, err
}

// streamAt is AES-CTR, whose counter is the IV plus the number of the cipher's block within the file.
func (z *zoneCipher) streamAt(offset int64) cipher.Stream {
	low, carry := bits.Add64(binary.BigEndian.Uint64(z.iv[8:]), uint64(offset/aes.BlockSize), 0)
	counter := binary.BigEndian.AppendUint64(nil, binary.BigEndian.Uint64(z.iv)+carry)
	stream := cipher.NewCTR(z.block, binary.BigEndian.AppendUint64(counter, low))
	skipped := make([]byte, offset%aes.BlockSize)
	stream.XORKeyStream(skipped, skipped)
	return stream
}
