CREATE TABLE tokens (
    hash    BLOB PRIMARY KEY,
    created BIGINT NOT NULL,
    facts   BLOB NOT NULL -- JSON: name, expiry, sources
);

-- The digest of the configuration that the ledger last recorded.
CREATE TABLE config_seen (digest TEXT NOT NULL);
INSERT INTO config_seen (digest) VALUES ('');

-- Request states that carry an approval into a call's next round. Each is used once.
CREATE TABLE spent_states (
    nonce   TEXT PRIMARY KEY,
    expires BIGINT NOT NULL
);
