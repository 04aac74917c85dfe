package hdfs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/kms"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// keyLifetime is how long a caller may go on reading after the KMS has withdrawn its right to a key.
const keyLifetime = time.Minute

// Fields and values of FileEncryptionInfoProto.
const (
	encryptionSuite       = 1
	encryptionProtocol    = 2
	encryptionKey         = 3
	encryptionIV          = 4
	encryptionZoneKey     = 5
	encryptionZoneVersion = 6

	suiteAES        = 2
	suiteSM4        = 3
	protocolOfZones = 2
)

var errNoKMS = fmt.Errorf("an encrypted file is %w without a KMS; the NameNode names none, so set hadoop.security.key.provider.path",
	remote.ErrUnsupported)

// heldKey names a file's key that the KMS has given to one caller.
type heldKey struct {
	caller     caller
	encryption string // the FileEncryptionInfoProto
}

// decryptKey takes a FileEncryptionInfoProto and returns the file's AES key, which the caller must not change.
func (h *hdfsFS) decryptKey(ctx context.Context, retries *retrier, encryption wire.Message) ([]byte, error) {
	if err := checkCipher(encryption); err != nil {
		return nil, err
	}
	return h.backend.keys.GetOrAsk(heldKey{h.caller, string(encryption)}, func() ([]byte, error) {
		return h.askKMSForKey(ctx, retries, encryption)
	})
}

func (h *hdfsFS) askKMSForKey(ctx context.Context, retries *retrier, encryption wire.Message) ([]byte, error) {
	provider, err := h.keyProvider(ctx, retries)
	if err != nil {
		return nil, err
	}
	encrypted := kms.EncryptedKey{
		ZoneKey:  encryption.Text(encryptionZoneKey),
		Version:  encryption.Text(encryptionZoneVersion),
		IV:       encryption.Bytes(encryptionIV),
		Material: encryption.Bytes(encryptionKey),
	}
	var key []byte
	err = h.callKMS(ctx, retries, provider, func(ctx context.Context, session kms.Session) (err error) {
		key, err = session.Decrypt(ctx, encrypted)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("decrypt with the key %q: %w", encrypted.ZoneKey, err)
	}
	return key, nil
}

func checkCipher(encryption wire.Message) error {
	suite, bits := encryption.Uint(encryptionSuite), 8*len(encryption.Bytes(encryptionKey))
	switch {
	case suite == suiteSM4:
		return fmt.Errorf("the cipher suite SM4/CTR/NoPadding is %w", remote.ErrUnsupported)
	case suite != suiteAES:
		return fmt.Errorf("the cipher suite number %d is %w", suite, remote.ErrUnsupported)
	case encryption.Uint(encryptionProtocol) != protocolOfZones:
		return fmt.Errorf("version %d of HDFS's encryption is %w", encryption.Uint(encryptionProtocol), remote.ErrUnsupported)
	case !slices.Contains([]int{128, 192, 256}, bits):
		return fmt.Errorf("an AES key of %d bits is %w", bits, remote.ErrUnsupported)
	}
	return nil
}

// keyProvider finds the cluster's KMS: the one that the NameNode announces, or else the configuration's.
//
// Java first looks for an address among the job's credentials. That is left out on purpose. A lessee could
// name a KMS that returns a wrong key, and the garbage would be cached for every user of a public resource.
func (h *hdfsFS) keyProvider(ctx context.Context, retries *retrier) (kms.Provider, error) {
	const keyProviderField = 9
	if !h.backend.ignoreAnnouncedKMS {
		defaults, err := h.serverDefaults(ctx, retries)
		if err != nil {
			return kms.Provider{}, err
		}
		if uri := defaults.Text(keyProviderField); uri != "" {
			return kms.ParseProvider(uri)
		}
	}
	if h.backend.keyProvider == "" {
		return kms.Provider{}, errNoKMS
	}
	return kms.ParseProvider(h.backend.keyProvider)
}

// callKMS makes a call with the caller's rights, until it has an answer or the retries end.
func (h *hdfsFS) callKMS(ctx context.Context, retries *retrier, provider kms.Provider, call func(context.Context, kms.Session) error) error {
	ctx, cancel := h.backend.bind(ctx)
	defer cancel(nil)
	limit := retries.left()
	if retries.kmsLimit > 0 {
		limit = min(limit, retries.kmsLimit)
	}
	own := newRetrier(retries.log, retries.url, limit.Round(time.Millisecond))
	session := h.kmsSession(ctx, provider)
	for {
		session.Timeout = h.kmsTimeout(provider, own.left())
		err := call(ctx, session)
		if !errors.Is(err, kms.ErrNoAnswer) {
			return err
		}
		if err := own.pause(ctx, err); err != nil {
			return err
		}
	}
}

// kmsSession has the caller's credentials, and no Timeout yet.
func (h *hdfsFS) kmsSession(ctx context.Context, provider kms.Provider) kms.Session {
	session := kms.Session{Client: h.backend.kms, Provider: provider, Token: provider.SelectToken(ctx, h.kmsTokens)}
	if session.Token == nil {
		session.User = h.claimedName(ctx)
	}
	if h.caller.ownLogin {
		session.Login = h.backend.login
	}
	return session
}

// kmsTimeout gives each host a share of the time that is left, so that a silent one leaves some for the others.
func (h *hdfsFS) kmsTimeout(provider kms.Provider, left time.Duration) time.Duration {
	share := max(left/time.Duration(provider.Hosts()), time.Second)
	return min(share, h.backend.kmsTimeout)
}
