package approval

import (
	"bytes"
	"context"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// SSHNamespace keeps these signatures apart from whatever else a key signs. It is the -n of ssh-keygen -Y.
const SSHNamespace = "sluice-approval"

// sshsig is OpenSSH's PROTOCOL.sshsig, after its magic.
type sshsig struct {
	Version   uint32
	PublicKey []byte
	Namespace string
	Reserved  string
	Hash      string
	Signature []byte
}

const (
	sshsigMagic = "SSHSIG"
	sshsigArmor = "SSH SIGNATURE"
)

// signed returns the bytes that the key itself signs.
func (sig *sshsig) signed(message []byte) []byte {
	sum := sha512.New()
	if sig.Hash == "sha256" {
		sum = sha256.New()
	}
	sum.Write(message)
	return append([]byte(sshsigMagic), ssh.Marshal(struct {
		Namespace, Reserved, Hash string
		Sum                       []byte
	}{SSHNamespace, "", sig.Hash, sum.Sum(nil)})...)
}

func (sig *sshsig) armored() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: sshsigArmor, Bytes: append([]byte(sshsigMagic), ssh.Marshal(sig)...)}))
}

func parseSSHSig(armored string) (*sshsig, error) {
	sig := new(sshsig)
	if block, _ := pem.Decode([]byte(armored)); block != nil && block.Type == sshsigArmor {
		if blob, ok := bytes.CutPrefix(block.Bytes, []byte(sshsigMagic)); ok && ssh.Unmarshal(blob, sig) == nil && sig.Version == 1 {
			return sig, nil
		}
	}
	return nil, errors.New("it is not an SSH signature")
}

type sshKey struct{ key ssh.PublicKey }

func parseSSHKey(text string) (Key, error) {
	if strings.Contains(text, "PRIVATE KEY") {
		return nil, errors.New("this is a private key; give the public one, whose file ends in .pub")
	}
	key, _, options, rest, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil {
		return nil, ErrOtherKind
	}
	if _, _, _, _, err := ssh.ParseAuthorizedKey(rest); err == nil || len(options) > 0 {
		return nil, errors.New("give one public key, with no options before it")
	}
	switch key.Type() {
	case ssh.KeyAlgoED25519, ssh.KeyAlgoSKED25519, ssh.KeyAlgoSKECDSA256, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521:
		return sshKey{key}, nil
	case ssh.KeyAlgoRSA:
		if key.(ssh.CryptoPublicKey).CryptoPublicKey().(*rsa.PublicKey).N.BitLen() >= 2048 {
			return sshKey{key}, nil
		}
	}
	return nil, fmt.Errorf("this %s key cannot approve; use Ed25519, ECDSA, a security key, or RSA of 2048 bits or more", key.Type())
}

func (k sshKey) String() string { return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(k.key))) }

func (k sshKey) Verify(s *Statement, signature string) error {
	sig, err := parseSSHSig(signature)
	if err != nil {
		return err
	}
	var inner ssh.Signature
	switch {
	case sig.Namespace != SSHNamespace:
		return fmt.Errorf("it was made for %q, not for %s", sig.Namespace, SSHNamespace)
	case !bytes.Equal(sig.PublicKey, k.key.Marshal()):
		return errors.New("it was made with another key")
	case sig.Hash != "sha512" && sig.Hash != "sha256", ssh.Unmarshal(sig.Signature, &inner) != nil, inner.Format == ssh.KeyAlgoRSA:
		return errors.New("it is damaged, or uses a weak hash")
	case strings.HasPrefix(inner.Format, "sk-") && (len(inner.Rest) == 0 || inner.Rest[0]&1 == 0):
		return errors.New("the security key was not touched")
	}
	return k.key.Verify(sig.signed(s.Bytes()), &inner)
}

// Fingerprint is a key's short name: for an SSH key, what ssh-keygen -l prints.
func Fingerprint(text string) string {
	if key, _ := parseSSHKey(text); key != nil {
		return ssh.FingerprintSHA256(key.(sshKey).key)
	}
	if key, err := ParseKey(text); err == nil {
		if short, ok := key.(interface{ Fingerprint() string }); ok {
			return short.Fingerprint()
		}
	}
	return text
}

// ErrNoSSHKey reports that ssh-agent is not running, or holds none of the keys.
var ErrNoSSHKey = errors.New("ssh-agent holds no key that may sign this")

// SignWithAgent signs s with the first key in ssh-agent that is one of the approvers'.
func SignWithAgent(ctx context.Context, approvers []Approver, s *Statement) (key, signature string, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return "", "", ErrNoSSHKey
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	client := agent.NewClient(conn)
	held, err := client.List()
	if err != nil {
		return "", "", fmt.Errorf("ssh-agent: %w", err)
	}
	i := slices.IndexFunc(held, func(k *agent.Key) bool {
		_, ok := roster(approvers).byKey(sshKey{k}.String())
		return ok
	})
	if i < 0 {
		return "", "", ErrNoSSHKey
	}
	var flags agent.SignatureFlags
	if held[i].Type() == ssh.KeyAlgoRSA {
		flags = agent.SignatureFlagRsaSha512
	}
	sig := sshsig{Version: 1, PublicKey: held[i].Marshal(), Namespace: SSHNamespace, Hash: "sha512"}
	inner, err := client.SignWithFlags(held[i], sig.signed(s.Bytes()), flags)
	if err != nil {
		return "", "", fmt.Errorf("ssh-agent did not sign: %w", err)
	}
	sig.Signature = ssh.Marshal(inner)
	return sshKey{held[i]}.String(), sig.armored(), nil
}

// SignWithFile signs s with ssh-keygen, which asks for a passphrase or a touch
// itself, so that the private key never enters Sluice.
func SignWithFile(ctx context.Context, path string, s *Statement, prompts io.Writer) (key, signature string, err error) {
	cmd := exec.CommandContext(ctx, "ssh-keygen", "-q", "-Y", "sign", "-n", SSHNamespace, "-f", path)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(s.Bytes()), prompts
	out, err := cmd.Output()
	if err != nil {
		return "", "", fmt.Errorf("ssh-keygen did not sign with %s: %w", path, err)
	}
	sig, err := parseSSHSig(string(out))
	if err != nil {
		return "", "", fmt.Errorf("ssh-keygen's answer: %w", err)
	}
	public, err := ssh.ParsePublicKey(sig.PublicKey)
	if err != nil {
		return "", "", err
	}
	return sshKey{public}.String(), string(out), nil
}
