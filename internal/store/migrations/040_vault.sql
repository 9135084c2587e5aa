-- Rotated keys, each encrypted under the root.
CREATE TABLE key_generations (
    purpose    TEXT NOT NULL,
    generation BIGINT NOT NULL,
    created    BIGINT NOT NULL,
    sealed     BLOB NOT NULL,
    PRIMARY KEY (purpose, generation)
);

-- At most one row: the root, as an age file for the recovery key.
CREATE TABLE key_recovery (wrapped BLOB NOT NULL);

-- Public keys, pinned on first sight.
CREATE TABLE identities (
    name       TEXT PRIMARY KEY,
    signing    BLOB NOT NULL,
    encryption TEXT NOT NULL,
    seen       BIGINT NOT NULL
);

-- version counts changes to the vault, and removed is the version that last took a key away.
CREATE TABLE vault_state (version BIGINT NOT NULL, removed BIGINT NOT NULL);
INSERT INTO vault_state (version, removed) VALUES (0, 0);

CREATE TABLE vaults (
    id      TEXT PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE,
    creator TEXT NOT NULL
);

CREATE TABLE vault_keys (
    id       TEXT PRIMARY KEY,
    vault    TEXT NOT NULL,
    name     TEXT NOT NULL,
    revision BIGINT NOT NULL,
    stored   BIGINT NOT NULL,
    rotated  BIGINT NOT NULL,
    due      BIGINT NOT NULL,
    plain    BIGINT NOT NULL, -- 1 for a setting, which is not masked
    version  BIGINT NOT NULL, -- of vault_state, when last written
    sealed   BLOB NOT NULL,   -- the value and notes
    UNIQUE (vault, name)
);
CREATE INDEX vault_keys_version ON vault_keys (version);
CREATE INDEX vault_keys_due ON vault_keys (vault, due, name);

CREATE TABLE vault_shares (
    holder   TEXT NOT NULL,
    vault    TEXT NOT NULL,
    key_id   TEXT NOT NULL,   -- empty for the whole vault
    writable BIGINT NOT NULL,
    expires  BIGINT NOT NULL, -- 0 for never
    giver    TEXT NOT NULL,
    wrapped  BLOB NOT NULL,   -- an age file for the holder: the vault's key, or the one key's
    tag      BLOB NOT NULL,   -- authenticates the row
    PRIMARY KEY (holder, vault, key_id)
);

-- Where a reference in a tool's arguments is filled in.
CREATE TABLE vault_bindings (
    ref      TEXT NOT NULL,
    source   TEXT NOT NULL,
    tool     TEXT NOT NULL,
    argument TEXT NOT NULL,
    tag      BLOB NOT NULL,
    PRIMARY KEY (ref, source, tool, argument)
);

CREATE TABLE chats (
    id        TEXT PRIMARY KEY,
    charter   BLOB NOT NULL, -- JSON: its kind, name, creator, members, and its key as an age file for them
    signature BLOB NOT NULL  -- by its creator
);

CREATE TABLE chat_members (
    member TEXT NOT NULL,
    chat   TEXT NOT NULL,
    PRIMARY KEY (member, chat)
);
CREATE INDEX chat_members_chat ON chat_members (chat);

CREATE TABLE chat_messages (
    chat      TEXT NOT NULL,
    seq       BIGINT NOT NULL,
    sender    TEXT NOT NULL,
    sent      BIGINT NOT NULL,
    sealed    BLOB NOT NULL,
    signature BLOB NOT NULL,
    PRIMARY KEY (chat, seq)
);
