package ledger

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/config"
	"sluice/internal/web"
)

const witnessTimeout = 10 * time.Second

// Cosign returns the newest checkpoint, cosigned by witnesses (C2SP tlog-witness).
// A witness signs only a log that grew from what it saw last. If some fail, the
// error comes with the checkpoint that the others signed.
func (l *Ledger) Cosign(ctx context.Context, witnesses []config.Witness) ([]byte, error) {
	for {
		checkpoint, now, err := l.tip()
		if err != nil {
			return nil, err
		}
		cosigned := bytes.Clone(checkpoint)
		for _, w := range witnesses {
			line, failure := l.askWitness(ctx, w, checkpoint, now)
			if failure != nil {
				err = errors.Join(err, fmt.Errorf("witness %s: %w", w.URL, failure))
			}
			cosigned = append(cosigned, line...)
		}
		// Another process may have shown a witness a newer checkpoint meanwhile.
		ahead, ok := errors.AsType[witnessAhead](err)
		if size, _ := l.Size(); !ok || size < int64(ahead) {
			return cosigned, err
		}
	}
}

// witnessAhead is the size that a witness has seen.
type witnessAhead int64

func (w witnessAhead) Error() string {
	return fmt.Sprintf("%v: the witness has seen %d entries", ErrRolledBack, int64(w))
}

func (l *Ledger) askWitness(ctx context.Context, w config.Witness, checkpoint []byte, now tlog.Tree) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	// The witness says what it saw last, so we keep no state for it.
	for old, tries := int64(0), 1; ; tries++ {
		body := fmt.Appendf(nil, "old %d\n", old)
		if old > 0 {
			proof, err := tlog.ProveTree(now.N, old, storedHashes{l.store})
			if err != nil {
				return "", err
			}
			for _, h := range proof {
				body = fmt.Appendln(body, h)
			}
		}
		status, answer, err := post(ctx, strings.TrimSuffix(w.URL, "/")+"/add-checkpoint", append(append(body, '\n'), checkpoint...))
		seen, sizeErr := strconv.ParseInt(strings.TrimSpace(string(answer)), 10, 64)
		switch {
		case err != nil:
			return "", err
		case status == http.StatusOK:
			return cosignature(append(bytes.Clone(checkpoint), answer...), w.Key)
		case status == http.StatusConflict && sizeErr == nil && seen > now.N:
			return "", witnessAhead(seen)
		case status == http.StatusConflict && sizeErr == nil && tries < 5:
			old = seen
		case status == http.StatusUnprocessableEntity:
			return "", fmt.Errorf("%w: it did not grow from what the witness has seen", ErrRolledBack)
		case status == http.StatusForbidden || status == http.StatusNotFound:
			return "", fmt.Errorf("it answered %d; check the URL, and give its operator the output of `sluice ledger key`", status)
		default:
			return "", fmt.Errorf("it answered %d %s", status, http.StatusText(status))
		}
	}
}

func post(ctx context.Context, url string, body []byte) (status int, answer []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	reply, err := web.Fetch(web.Client(0), request, 64<<10)
	if err != nil {
		return 0, nil, err
	}
	return reply.Status, reply.Body, nil
}

// cosignature returns the line of a checkpoint in which a witness signed it.
func cosignature(checkpoint []byte, key string) (string, error) {
	name, public, err := config.ParseWitnessKey(key)
	if err != nil {
		return "", err
	}
	n, err := note.Open(checkpoint, note.VerifierList(cosigner{name, public}))
	if err != nil {
		return "", fmt.Errorf("the checkpoint has no valid cosignature by %s", name)
	}
	return "— " + name + " " + n.Sigs[0].Base64 + "\n", nil
}

// cosigner is a note.Verifier for C2SP tlog-cosignature.
type cosigner struct {
	name string
	key  ed25519.PublicKey
}

func (c cosigner) Name() string { return c.name }

func (c cosigner) KeyHash() uint32 {
	sum := sha256.Sum256(append([]byte(c.name+"\n\x04"), c.key...))
	return binary.BigEndian.Uint32(sum[:])
}

func (c cosigner) Verify(text, sig []byte) bool {
	return len(sig) > 8 && ed25519.Verify(c.key, fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s", binary.BigEndian.Uint64(sig), text), sig[8:])
}
