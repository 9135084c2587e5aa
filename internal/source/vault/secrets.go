package vault

import (
	"cmp"
	"strings"
	"time"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/redact"
	"sluice/internal/secret"
	"sluice/internal/source"
)

const (
	vaultID = `"vault_id":{"type":"string","description":"From list_vaults"}`
	keyID   = `"key_id":{"type":"string","minLength":1,"description":"From list_secrets"}`
)

func (s *Source) secretTools() []tool {
	return []tool{{
		permission: config.VaultRead,
		Tool: source.Tool{
			Name: "list_vaults", Title: "List vaults", ReadOnly: true, Input: input(""),
			Description: `Lists the vaults that are shared with you. Your access is "write", "read", or "keys" for single keys.`,
		},
		run: func(c *call) (rawjson.Value, error) {
			vaults, err := s.Vault.Vaults(c.by.Identity)
			return member("vaults", vaults), err
		},
	}, {
		permission: config.VaultRead,
		Tool: source.Tool{
			Name: "list_secrets", Title: "List secrets", ReadOnly: true,
			Description: "Lists a vault's keys with their revisions, dates and rotation warnings. It never gives a value or notes.",
			Input: input(vaultID+`,"needs_rotation":{"type":"boolean","description":"Only keys that are overdue or due within 7 days"},`+
				cursor+`,"limit":{"type":"integer","minimum":1,"maximum":1000,"default":100}`, "vault_id"),
		},
		run: s.list,
	}, {
		permission: config.VaultWrite,
		Tool: source.Tool{
			Name: "create_vault", Title: "Create a vault", Input: input(`"name":{"type":"string"}`, "name"),
			Description: "Makes an encrypted vault that you and the owner can write to.",
		},
		run: func(c *call) (rawjson.Value, error) {
			created, err := s.Vault.Create(c.by, c.Name)
			return rawjson.From(created), err
		},
	}, {
		permission: config.VaultWrite,
		Tool: source.Tool{
			Name: "save_secret", Title: "Save a secret", Destructive: true,
			Description: "Adds a key (give name) or replaces its value (give key_id and expected_revision). " +
				"It does not rotate the credential at the service that issued it.",
			Input: input(vaultID+","+keyID+`,"expected_revision":{"type":"integer","minimum":0,"description":"The key's revision now"},`+
				`"name":{"type":"string"},"value":{"type":"string"},"notes":{"type":"string"},`+
				`"rotation_days":{"type":"integer","minimum":1,"maximum":36500,"description":"90 for a new key unless given"}`, "vault_id", "value"),
			Traits: gate.Traits{Secret: []string{"value", "notes"}},
		},
		review: s.reviewSave,
		run:    s.save,
	}, {
		permission: config.SecretReveal,
		Tool: source.Tool{
			Name: "reveal_secret", Title: "Reveal a secret", ReadOnly: true, Input: input(vaultID+","+keyID, "vault_id", "key_id"),
			Description: "Returns one key's value, once a person allows it. The value then stays in this conversation, so prefer a ${secret:VAULT/KEY} reference.",
			Traits:      gate.Traits{Consent: policy.AskUnlessNamed, Reveals: true, Labels: []config.Label{config.Private}},
		},
		review: s.reviewDisclosure,
		run: func(c *call) (rawjson.Value, error) {
			key, content, err := s.Vault.Read(c.by.Identity, c.VaultID, c.KeyID)
			if err != nil {
				return nil, err
			}
			return rawjson.Set(rawjson.From(key), rawjson.Quote(content.Value), "value"), nil
		},
	}, {
		permission: config.SecretShare,
		Tool: source.Tool{
			Name: "share_secret", Title: "Share a secret", Idempotent: true,
			Description: "Gives another identity read access to one key, or without key_id to the whole vault and its future keys, once a person allows it.",
			Input: input(vaultID+","+keyID+`,"recipient":{"type":"string"},"expires_in_hours":{"type":"number","exclusiveMinimum":0,"maximum":876000}`,
				"vault_id", "recipient"),
			Traits: gate.Traits{Consent: policy.AskUnlessNamed},
		},
		review: s.reviewDisclosure,
		run:    s.share,
	}}
}

func (s *Source) list(c *call) (rawjson.Value, error) {
	var page struct {
		Secrets []*secret.Key `json:"secrets"`
		Next    string        `json:"next_cursor,omitzero"`
	}
	limit := cmp.Or(int(c.Limit), 100)
	keys, err := s.Vault.List(c.by.Identity, secret.Query{Vault: c.VaultID, NeedsRotation: c.NeedsRotation, After: c.Cursor, Limit: limit + 1})
	if page.Secrets = keys; len(keys) > limit {
		page.Secrets, page.Next = keys[:limit], keys[limit-1].ID
	}
	return rawjson.From(page), err
}

// subject names for a person what the arguments give only IDs of.
type subject struct {
	Vault string `json:"vault"`
	Key   string `json:"key,omitzero"`
	Note  string `json:"note,omitzero"`
}

func (s *Source) reviewDisclosure(caller string, args *arguments) (gate.Review, error) {
	access, key, err := s.Vault.Locate(caller, args.VaultID, args.KeyID)
	if err == nil && args.Recipient != "" {
		_, err = s.Vault.Identity(args.Recipient)
	}
	if err != nil {
		return gate.Review{}, err
	}
	detail := subject{Vault: access.Name, Note: "the whole vault, with its future keys"}
	if key != nil {
		detail = subject{Vault: access.Name, Key: key.Name}
	}
	return gate.Review{Detail: rawjson.From(detail)}, nil
}

// reviewSave asks a person before an agent chooses a credential that a server or a tool will be given.
func (s *Source) reviewSave(caller string, args *arguments) (review gate.Review, err error) {
	switch {
	case args.KeyID != "" && args.ExpectedRevision == nil:
		return review, secret.Errorf(secret.ErrInvalid, "changing a key needs expected_revision, which list_secrets gives")
	case s.demo != nil && !strings.HasPrefix(args.Value, demoPrefix):
		return review, secret.Errorf(secret.ErrInvalid, "the demo takes only made-up values, which start with %s", demoPrefix)
	case redact.New(nil).CheckArgs(rawjson.Quote(args.Value)) != nil:
		return review, secret.Errorf(secret.ErrInvalid, "the value contains a mask that Sluice put in place of a secret, not the secret itself")
	}
	access, key, err := s.Vault.Locate(caller, args.VaultID, args.KeyID)
	if err != nil {
		return review, err
	}
	if key == nil {
		key = &secret.Key{Vault: access.Name, Name: args.Name}
	} else if err := key.Expect(int64(*args.ExpectedRevision)); err != nil {
		return review, err
	}
	used, err := s.Vault.Bound(key.Ref())
	if err == nil && !used {
		used, err = s.Refers(key.Ref())
	}
	if used {
		review = gate.Review{Consent: policy.AskUnlessNamed, Detail: rawjson.From(subject{key.Vault, key.Name, "the configuration uses this key"})}
	}
	return review, err
}

func (s *Source) save(c *call) (rawjson.Value, error) {
	item := secret.Item{
		Vault: c.VaultID, Name: c.Name, ID: c.KeyID, Value: c.Value, Notes: c.Notes,
		Rotation: time.Duration(c.RotationDays) * 24 * time.Hour, Revision: new(int64),
	}
	if c.ExpectedRevision != nil {
		*item.Revision = int64(*c.ExpectedRevision)
	}
	stored, err := s.Vault.Set(c.by, item)
	if err != nil {
		return nil, err
	}
	return rawjson.From(stored[0]), nil
}

func (s *Source) share(c *call) (rawjson.Value, error) {
	share := secret.Share{Vault: c.VaultID, Key: c.KeyID, Holder: c.Recipient}
	if c.ExpiresInHours > 0 {
		share.Expires = time.Now().Add(time.Duration(c.ExpiresInHours * float64(time.Hour)))
	}
	made, err := s.Vault.Share(c.by, share)
	return rawjson.From(made), err
}
