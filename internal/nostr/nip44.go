package nostr

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/btcsuite/btcd/btcec/v2"
	"golang.org/x/crypto/chacha20"
)

// MaxPlaintext is the most that one NIP-44 payload holds.
const MaxPlaintext = 65535

const (
	nip44Version = 2
	nonceSize    = 32
)

// Conversation is the NIP-44 (version 2) key that two parties share.
type Conversation [32]byte

// Conversation returns the key that k shares with the holder of public.
func (k *Key) Conversation(public string) (Conversation, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if c, ok := k.conversations[public]; ok {
		return c, nil
	}
	point, err := parsePoint(public)
	if err != nil {
		return Conversation{}, fmt.Errorf("%s is not a valid public key", public)
	}
	shared, err := hkdf.Extract(sha256.New, btcec.GenerateSharedSecret(k.secret, point), []byte("nip44-v2"))
	if err != nil {
		return Conversation{}, err
	}
	if len(k.conversations) >= 1024 {
		clear(k.conversations)
	}
	k.conversations[public] = Conversation(shared)
	return Conversation(shared), nil
}

// Encrypt returns the payload for 1 to MaxPlaintext bytes.
func (c Conversation) Encrypt(plain []byte) (string, error) {
	nonce := make([]byte, nonceSize)
	rand.Read(nonce)
	return c.encrypt(plain, nonce)
}

func (c Conversation) encrypt(plain, nonce []byte) (string, error) {
	if len(plain) < 1 || len(plain) > MaxPlaintext {
		return "", fmt.Errorf("NIP-44 encrypts 1 to %d bytes, not %d", MaxPlaintext, len(plain))
	}
	stream, macKey, err := c.messageKeys(nonce)
	if err != nil {
		return "", err
	}
	padded := make([]byte, 2+paddedSize(len(plain)))
	binary.BigEndian.PutUint16(padded, uint16(len(plain)))
	copy(padded[2:], plain)
	stream.XORKeyStream(padded, padded)
	payload := append(append([]byte{nip44Version}, nonce...), padded...)
	return base64.StdEncoding.EncodeToString(append(payload, mac(macKey, payload[1:])...)), nil
}

var errPayload = errors.New("the NIP-44 payload is damaged or meant for another key")

// Decrypt reverses Encrypt.
func (c Conversation) Decrypt(text string) ([]byte, error) {
	payload, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(payload) < 1+nonceSize+2+32+sha256.Size || payload[0] != nip44Version {
		return nil, errPayload
	}
	signed, sum := payload[1:len(payload)-sha256.Size], payload[len(payload)-sha256.Size:]
	stream, macKey, err := c.messageKeys(signed[:nonceSize])
	if err != nil || !hmac.Equal(sum, mac(macKey, signed)) {
		return nil, errPayload
	}
	padded := signed[nonceSize:]
	stream.XORKeyStream(padded, padded)
	size := int(binary.BigEndian.Uint16(padded))
	if size == 0 || len(padded) != 2+paddedSize(size) {
		return nil, errPayload
	}
	return padded[2 : 2+size], nil
}

func (c Conversation) messageKeys(nonce []byte) (stream *chacha20.Cipher, macKey []byte, err error) {
	keys, err := hkdf.Expand(sha256.New, c[:], string(nonce), 76)
	if err != nil {
		return nil, nil, err
	}
	stream, err = chacha20.NewUnauthenticatedCipher(keys[:32], keys[32:44])
	return stream, keys[44:], err
}

func mac(key, data []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(data)
	return h.Sum(nil)
}

// paddedSize rounds up to an eighth of the next power of two, and to 32 at least.
func paddedSize(size int) int {
	step := max(32, 1<<bits.Len(uint(size-1))/8)
	return (size + step - 1) / step * step
}
