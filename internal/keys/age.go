package keys

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"
	"github.com/btcsuite/btcd/btcutil/bech32"
)

var errOtherKey = fmt.Errorf("%w", ErrDamaged)

// Age returns the age identity for a purpose.
func (r *Ring) Age(purpose string) *age.X25519Identity {
	text := must(bech32.EncodeFromBase256("age-secret-key-", r.Seed(purpose)))
	return must(age.ParseX25519Identity(strings.ToUpper(text)))
}

func encrypt(plain []byte, to ...age.Recipient) ([]byte, error) {
	var out bytes.Buffer
	w, err := age.Encrypt(&out, to...)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(plain)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

// decrypt fails only with ErrDamaged, because age's own errors quote the file.
func decrypt(file []byte, with age.Identity) ([]byte, error) {
	r, err := age.Decrypt(bytes.NewReader(file), with)
	if _, other := errors.AsType[*age.NoIdentityMatchError](err); other {
		return nil, errOtherKey
	} else if err != nil {
		return nil, ErrDamaged
	}
	plain, err := io.ReadAll(r)
	if err != nil {
		return nil, ErrDamaged
	}
	return plain, nil
}

// Child returns the ring for a purpose. Whoever holds it learns nothing of r or its other children.
func (r *Ring) Child(purpose string) *Ring { return &Ring{root: r.Seed(purpose)} }

// EncryptTo returns the ring as an age file.
func (r *Ring) EncryptTo(to ...age.Recipient) ([]byte, error) { return encrypt(r.root, to...) }

// DecryptRing reverses EncryptTo.
func DecryptRing(file []byte, with age.Identity) (*Ring, error) {
	root, err := decrypt(file, with)
	if err != nil {
		return nil, err
	}
	return fromRoot(root, "")
}
