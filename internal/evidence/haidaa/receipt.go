package haidaa

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"sluice/internal/rawjson"
)

const (
	// MaxReceipt is the most bytes that a receipt's envelope may have.
	MaxReceipt     = 8192
	maxReceiptBody = 4096
	receiptDomain  = "DSM-PILOT-ADMISSION-V0"
)

// Checkpoint is a place in a namespace's chain of receipts.
type Checkpoint struct {
	Sequence string `json:"sequence"`
	Hash     string `json:"receipt_hash"`
}

// next returns what the receipt after c must say. After nil comes the first.
func (c *Checkpoint) next() (sequence, previous string) {
	if c == nil {
		return "1", ZeroHash
	}
	n, _ := strconv.ParseInt(c.Sequence, 10, 64)
	return strconv.FormatInt(n+1, 10), c.Hash
}

// Context is what a verifier trusts. It must not come from the receipt under test.
type Context struct {
	ServerKey string `json:"server_key_id"`
	Namespace string `json:"namespace_id"`
	// Predecessor is nil where the first receipt is expected.
	Predecessor *Checkpoint `json:"predecessor,omitzero"`
}

// Check refuses a context that no receipt could match.
func (c *Context) Check() error {
	var fault string
	_, keyOK := publicKey(c.ServerKey)
	switch p := c.Predecessor; {
	case !keyOK:
		fault = "server_key_id must be ed25519: and 43 characters of base64url"
	case !IsUUID(c.Namespace):
		fault = "namespace_id must be a UUID"
	case p != nil && (!isSequence(p.Sequence) || !IsHash(p.Hash)):
		fault = `the predecessor needs a sequence such as "16", and that receipt's sha256: hash`
	default:
		return nil
	}
	return Errorf(400, "invalid_checkpoint", "%s", fault)
}

func isSequence(s string) bool {
	n, err := strconv.ParseInt(s, 10, 64)
	return err == nil && n >= 1 && n <= maxInteger && strconv.FormatInt(n, 10) == s
}

// NewReceipt returns the envelope of the receipt that follows previous.
func NewReceipt(key ed25519.PrivateKey, namespace string, previous *Checkpoint, eventID string, accepted time.Time) rawjson.Value {
	sequence, link := previous.next()
	body := fmt.Appendf(nil, `{"protocol":"dsm-pilot-admission","version":0,"namespace_id":%q,"sequence":%q,"event_id":%q,"previous_receipt_hash":%q,`+
		`"accepted_at":%q,"server_key_id":%q,"profile":%q,"verification_state":"unverified","principal_attribution":"unresolved"}`,
		namespace, sequence, eventID, link, Time(accepted), KeyID(key), Profile)
	message := preimage(receiptDomain, body)
	return fmt.Appendf(nil, `{"body":%s,"canonical_body_base64url":%q,"receipt_hash":%q,"signature":%q}`,
		body, Encode(message[len(receiptDomain)+1:]), Hash(message), sign(key, message))
}

var receiptShape = sync.OnceValue(func() shape {
	body := object(
		field{"protocol", oneOf("dsm-pilot-admission")}, field{"version", integer(0, 0)}, field{"profile", oneOf(Profile)},
		field{"verification_state", oneOf("unverified")}, field{"principal_attribution", oneOf("unresolved")},
		field{"server_key_id", keyID()}, field{"namespace_id", anyUUID()}, field{"event_id", hash()}, field{"accepted_at", instant()},
		field{"sequence", stringRule(`"minLength":1`, "a whole number from 1, as a string", isSequence)}, field{"previous_receipt_hash", hash()})
	anyString := stringRule(`"minLength":0`, "a string", func(string) bool { return true })
	return object(field{"body", body}, field{"canonical_body_base64url", anyString}, field{"receipt_hash", hash()}, field{"signature", signature()})
})

// Outcome is how a check ended.
type Outcome string

// The outcomes. Incomplete is only ever the overall one: nothing failed, but nothing was trusted.
const (
	Pass       Outcome = "pass"
	Fail       Outcome = "fail"
	NotChecked Outcome = "not_checked"
	Incomplete Outcome = "incomplete"
)

// Verification is the result of the seven checks on one receipt.
type Verification struct {
	Overall          Outcome  `json:"protocol_verification"`
	Canonicalization Outcome  `json:"canonicalization_check"`
	ReceiptHash      Outcome  `json:"receipt_hash_check"`
	ServerSignature  Outcome  `json:"server_signature_check"`
	BootstrapKey     Outcome  `json:"bootstrap_key_check"`
	Namespace        Outcome  `json:"namespace_check"`
	Sequence         Outcome  `json:"sequence_check"`
	ChainLink        Outcome  `json:"chain_link_check"`
	Failures         []string `json:"failures"`
	// Recomputed is nil for malformed input.
	Recomputed *string `json:"recomputed_receipt_hash"`
	// Fault says how the input is malformed, and may quote it.
	Fault error `json:"-"`

	sequence string
}

// wellFormed returns the canonical body that a receipt claims, or else the code of its first fault.
func wellFormed(raw []byte) (claimed []byte, code string, err error) {
	if len(raw) > MaxReceipt {
		return nil, "receipt_too_large", fmt.Errorf("a receipt has at most %d bytes", MaxReceipt)
	}
	if !utf8.Valid(raw) {
		return nil, "invalid_utf8", errors.New("it is not UTF-8; if it was saved as UTF-16, save it as UTF-8")
	}
	if err := Strict(raw); err != nil {
		return nil, "invalid_json", err
	}
	if err := receiptShape().check(bytes.TrimSpace(raw)); err != nil {
		return nil, "receipt_schema", err
	}
	_, signatureOK := decode(at(raw, "signature"))
	_, keyOK := publicKey(at(raw, "body", "server_key_id"))
	encoded := at(raw, "canonical_body_base64url")
	claimed, bodyOK := decode(encoded)
	switch {
	case !signatureOK || !keyOK:
		return nil, "invalid_encoding", errors.New("the signature or key is not canonical base64url")
	case encoded == "" || utf8.RuneCountInString(encoded) > (maxReceiptBody*4+2)/3: // so no longer body gets through
		return nil, "receipt_schema", fmt.Errorf("canonical_body_base64url must hold 1 to %d bytes", maxReceiptBody)
	case !bodyOK:
		return nil, "invalid_encoding", errors.New("canonical_body_base64url is not canonical base64url")
	}
	return claimed, "", nil
}

// VerifyReceipt runs the seven checks on a receipt's raw bytes. trusted has
// passed its Check, or is nil, and then the receipt cannot pass.
func VerifyReceipt(raw []byte, trusted *Context) *Verification {
	const n = NotChecked
	v := &Verification{Overall: Incomplete, Canonicalization: n, ReceiptHash: n, ServerSignature: n, BootstrapKey: n, Namespace: n, Sequence: n, ChainLink: n}
	claimed, code, err := wellFormed(raw)
	if v.Fault = err; err != nil {
		v.check(false, code)
		return v
	}
	body := rawjson.Get(raw, "body")
	message, key := preimage(receiptDomain, body), at(body, "server_key_id")
	v.Recomputed, v.sequence = new(Hash(message)), at(body, "sequence")
	if trusted != nil {
		v.Overall = Pass
	}
	v.Canonicalization = v.check(bytes.Equal(claimed, message[len(receiptDomain)+1:]), "receipt_body_mismatch")
	v.ReceiptHash = v.check(*v.Recomputed == at(raw, "receipt_hash"), "receipt_hash_mismatch")
	v.ServerSignature = v.check(verify(key, message, at(raw, "signature")), "bad_receipt_signature")
	if trusted == nil {
		return v
	}
	sequence, previous := trusted.Predecessor.next()
	link := at(body, "previous_receipt_hash")
	v.BootstrapKey = v.check(key == trusted.ServerKey, "unexpected_server_key")
	v.Namespace = v.check(at(body, "namespace_id") == trusted.Namespace, "namespace_mismatch")
	v.Sequence = v.check(v.sequence == sequence, "sequence_mismatch")
	v.ChainLink = v.check(link == previous && (link == ZeroHash) == (v.sequence == "1"), "chain_link_mismatch")
	return v
}

func (v *Verification) check(holds bool, code string) Outcome {
	if holds {
		return Pass
	}
	v.Overall, v.Failures = Fail, append(v.Failures, code)
	return Fail
}

// CheckReceiptOf reports why a receipt is not one that its own embedded key issued for this event.
func CheckReceiptOf(eventID string, receipt rawjson.Value) error {
	if v := VerifyReceipt(receipt, nil); v.Overall == Fail || at(receipt, "body", "event_id") != eventID {
		return fmt.Errorf("the receipt for %s is bad (%s)", eventID, cmp.Or(append(v.Failures, "it is for another event")...))
	}
	return nil
}

// Chain verifies consecutive receipts.
type Chain struct {
	// Trusted is advanced by Next, and may be nil as for VerifyReceipt.
	Trusted *Context
	broken  bool
}

// Next verifies the next receipt. After one has failed, so do all the rest.
func (c *Chain) Next(raw []byte) *Verification {
	v := VerifyReceipt(raw, c.Trusted)
	v.check(!c.broken, "predecessor_invalid")
	if c.broken = v.Overall == Fail; c.Trusted != nil && v.Recomputed != nil {
		c.Trusted = &Context{c.Trusted.ServerKey, c.Trusted.Namespace, &Checkpoint{v.sequence, *v.Recomputed}}
	}
	return v
}
