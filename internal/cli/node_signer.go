package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/node"
	"sluice/internal/nostr"
	"sluice/internal/textfile"
)

func init() { keySigners = append(keySigners, signWithNostr) }

// nostrSecret returns what --key names, if that is a Nostr key or a signer's address: itself, a reference, or a file.
func (a *app) nostrSecret(flag string) (string, error) {
	if strings.HasPrefix(flag, "bunker://") || strings.HasPrefix(flag, "${") {
		return a.expand(flag)
	} else if _, err := nostr.ParseKey(flag); err == nil {
		return "", errors.New("a secret key would show in the process list; give --key a file that holds it, or '${secret:VAULT/KEY}'")
	}
	data, err := textfile.Read(config.ExpandHome(flag), 64<<10)
	text := strings.TrimSpace(string(data))
	if _, foreign := nostr.ParseKey(text); foreign != nil && !strings.HasPrefix(text, "bunker://") && !strings.HasPrefix(text, "nsec1") {
		return "", cmp.Or(err, approval.ErrOtherKind)
	}
	return text, err
}

func (a *app) bunker(address string) (*nostr.Bunker, error) {
	address, err := a.expand(address)
	if err != nil {
		return nil, err
	}
	key, err := nostr.NewKey(a.state.Keys.Seed("nostr signer client"))
	if err != nil {
		return nil, err
	}
	bunker, err := nostr.NewBunker(strings.TrimSpace(address), key)
	if err == nil {
		a.onClose(bunker.Close)
	}
	return bunker, err
}

func signWithNostr(ctx context.Context, a *app, keyFlag string, s *approval.Statement) (key, signature string, err error) {
	text, err := a.nostrSecret(keyFlag)
	if err != nil {
		return "", "", err
	}
	var signer nostr.Signer
	if strings.HasPrefix(text, "bunker://") {
		fmt.Fprintln(a.err, "Waiting for your signer…")
		signer, err = a.bunker(text)
	} else {
		signer, err = nostr.ParseKey(text)
	}
	if err != nil {
		return "", "", err
	}
	return node.SignStatement(ctx, signer, s)
}
