package node

import (
	"context"
	"errors"
	"strings"

	"sluice/internal/approval"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/rawjson"
)

func init() { approval.RegisterKind(parseApprover) }

const (
	keyPrefix = "nostr:"
	// maxAnswer keeps a signature small enough for the ledger.
	maxAnswer = 16 << 10
)

// approverKey is a Nostr key as an approver's. Its signature is an event of kind 2201 or 2202.
type approverKey string

func parseApprover(text string) (approval.Key, error) {
	text = strings.TrimSpace(text)
	bare, prefixed := strings.CutPrefix(text, keyPrefix)
	if !prefixed && !nostr.IsID(text) && !strings.HasPrefix(text, "npub1") && !strings.HasPrefix(text, "nsec1") {
		return nil, approval.ErrOtherKind
	}
	key, err := nostr.ParsePublic(bare)
	return approverKey(key), err
}

func (k approverKey) String() string { return keyPrefix + string(k) }

// Verify implements approval.Key. An operation's id is the hash of its request,
// so naming it says all about one run. Anything more needs the statement's digest.
func (k approverKey) Verify(s *approval.Statement, signature string) error {
	e, err := nostr.ParseEvent([]byte(signature))
	switch {
	case err != nil:
		return err
	case len(signature) > maxAnswer:
		return errors.New("the event is over 16 KiB")
	case e.PubKey != string(k) || e.Kind != operation.Answer("", s.What != approval.Deny, "").Kind:
		return errors.New("the event is another key's, or gives the other answer")
	case e.Tag("statement") != statementDigest(s) && (!namesOperation(s) || e.Tag("e") != s.ID):
		return errors.New("the event is about something else")
	}
	return e.Verify()
}

func namesOperation(s *approval.Statement) bool {
	return (s.What == approval.Approve || s.What == approval.Deny) && nostr.IsID(s.ID) && s.Standing == nil && s.Subject == nil
}

func statementDigest(s *approval.Statement) string {
	return rawjson.Digest("sluice/nostr-statement/v1", s.Bytes())
}

// SignStatement gives a person's word with a Nostr key, in the form that the desk takes.
func SignStatement(ctx context.Context, signer nostr.Signer, s *approval.Statement) (key, signature string, err error) {
	e := operation.Answer(s.ID, s.What != approval.Deny, "")
	if !namesOperation(s) {
		e.Tags = nil
	}
	e.Tags = append(e.Tags, nostr.Tag{"statement", statementDigest(s)}, nostr.Tag{"alt", strings.TrimSpace("Sluice: " + s.What + " " + s.Tool)})
	if err := SignAnswer(ctx, signer, e); err != nil {
		return "", "", err
	}
	return approverKey(e.PubKey).String(), string(e.JSON()), nil
}

// SignAnswer signs an approval or a rejection, marked if that is done remotely.
func SignAnswer(ctx context.Context, signer nostr.Signer, e *nostr.Event) error {
	if _, remote := signer.(*nostr.Bunker); remote {
		e.Tags = append(e.Tags, nostr.Tag{"t", "nip46"})
	}
	ctx, cancel := context.WithTimeout(ctx, signerTimeout)
	defer cancel()
	return signer.SignEvent(ctx, e)
}
