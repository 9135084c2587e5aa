package ledger

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/rawjson"
)

const proofHeader = "c2sp.org/tlog-proof@v1\n"

// proofExtra is the extra data of a proof file.
type proofExtra struct {
	Version   int      `json:"v"`
	Entry     string   `json:"entry"`
	Salt      []byte   `json:"salt,omitzero"`
	Payload   []byte   `json:"payload,omitzero"`
	Handovers []string `json:"handovers,omitempty"`
}

// ProofOptions are all optional.
type ProofOptions struct {
	// Disclose puts the salt and payload behind the entry's digest in the proof.
	Disclose bool
	// Payload is what to disclose, if not the kept arguments: a result, say.
	Payload []byte
	// Checkpoint is the one to prove against, such as one from Cosign. The default is the newest.
	Checkpoint []byte
}

// Prove returns a text file (C2SP tlog-proof) that proves an entry to anyone who has the public key.
func (l *Ledger) Prove(seq int64, o ProofOptions) ([]byte, error) {
	r, err := l.entry(seq)
	if err != nil {
		return nil, err
	}
	if o.Checkpoint == nil {
		if o.Checkpoint, _, err = l.tip(); err != nil {
			return nil, err
		}
	}
	_, signed, err := parseCheckpoint(o.Checkpoint)
	if err != nil {
		return nil, err
	}
	extra := proofExtra{Version: 1, Entry: string(r.Leaf)}
	if extra.Handovers, err = l.handovers(signed.N); err != nil {
		return nil, err
	}
	if o.Disclose {
		if extra.Salt, extra.Payload = r.Salt, o.Payload; o.Payload == nil {
			extra.Payload = r.Args
		}
		if err := r.discloses(extra.Payload); err != nil {
			return nil, err
		}
	}
	path, err := tlog.ProveRecord(signed.N, seq, storedHashes{l.store})
	if err != nil {
		return nil, err
	}
	file := fmt.Appendf(nil, "%sextra %s\nindex %d\n", proofHeader, base64.StdEncoding.EncodeToString(rawjson.From(extra)), seq)
	for _, h := range path {
		file = fmt.Appendln(file, h)
	}
	file = append(append(file, '\n'), o.Checkpoint...)
	if _, err := CheckProof(file, l.FirstKey()); err != nil {
		return nil, fmt.Errorf("%w; run `sluice ledger verify`", err)
	}
	return file, nil
}

func (r *Row) discloses(payload []byte) error {
	switch {
	case r.Kept == "":
		return fmt.Errorf("entry %d has no arguments or result to disclose", r.Seq)
	case r.Salt == nil:
		return fmt.Errorf("the salt and arguments of entry %d are %s, so they cannot be disclosed", r.Seq, r.Kept)
	case PayloadDigest(r.Kind, r.Salt, payload) != r.Digest:
		return fmt.Errorf("disclosing entry %d takes its payload byte for byte as sent; results, and arguments that were cut or masked, are not kept that way", r.Seq)
	}
	return nil
}

// Proven is what a proof file shows.
type Proven struct {
	// Row has the disclosed payload, if any, in Args.
	Row
	// Size is how many entries the signed checkpoint covers.
	Size int64
}

// CheckProof checks a file from Prove. key is a public key that the ledger had
// by then. Each of witnesses, also public keys, must have cosigned.
func CheckProof(file []byte, key string, witnesses ...string) (*Proven, error) {
	front, checkpoint, _ := bytes.Cut(tidy(file), []byte("\n\n"))
	seq, extra, path, err := parseProof(string(front))
	if err != nil {
		return nil, err
	}
	keys, err := keyChain(key, extra.Handovers)
	if err != nil {
		return nil, err
	}
	signed, err := openCheckpoint(checkpoint, keys[len(keys)-1])
	if err != nil {
		return nil, fmt.Errorf("the proof's checkpoint is bad: %w", err)
	}
	for _, witness := range witnesses {
		if _, err := cosignature(checkpoint, witness); err != nil {
			return nil, err
		}
	}
	p := &Proven{Row{Seq: seq, Leaf: []byte(extra.Entry), alone: true}, signed.N}
	if tlog.CheckRecord(path, signed.N, signed.Hash, seq, tlog.RecordHash(p.Leaf)) != nil || json.Unmarshal(p.Leaf, &p.Entry) != nil {
		return nil, fmt.Errorf("the proof does not hold: its entry is not entry %d of the signed ledger", seq)
	}
	if extra.Salt != nil || extra.Payload != nil {
		// With any other length, bytes could be moved between the salt and the payload.
		if len(extra.Salt) != saltSize || PayloadDigest(p.Kind, extra.Salt, extra.Payload) != p.Digest {
			return nil, errors.New("the proof does not hold: what it discloses does not match the entry's digest")
		}
		p.Salt, p.Args, p.Kept = extra.Salt, extra.Payload, Whole
	}
	return p, nil
}

func parseProof(front string) (seq int64, extra proofExtra, path tlog.RecordProof, err error) {
	rest, ok := strings.CutPrefix(front, proofHeader+"extra ")
	if !ok {
		return 0, extra, nil, errors.New("that is not a proof from `sluice ledger proof`")
	}
	encoded, rest, _ := strings.Cut(rest, "\nindex ")
	lines := strings.SplitN(rest, "\n", 66) // the index and at most 64 hashes; any more fail as one
	decoded, extraErr := base64.StdEncoding.Strict().DecodeString(encoded)
	seq, err = strconv.ParseInt(lines[0], 10, 64)
	err = errors.Join(err, extraErr, json.Unmarshal(decoded, &extra, json.RejectUnknownMembers(true)))
	for _, line := range lines[1:] {
		h, hashErr := tlog.ParseHash(line)
		path, err = append(path, h), cmp.Or(err, hashErr)
	}
	if err != nil || extra.Version != 1 {
		err = errors.New("the proof is damaged or cut short")
	}
	return seq, extra, path, err
}
