-- Every event that the node has taken or made. `event` is sealed.
CREATE TABLE nostr_events (
    id      TEXT PRIMARY KEY,
    kind    BIGINT NOT NULL,
    author  TEXT NOT NULL,
    created BIGINT NOT NULL,
    ref     TEXT NOT NULL, -- the first e tag
    readers TEXT NOT NULL,
    expires BIGINT NOT NULL, -- 0: kept until it is replaced
    event   BLOB NOT NULL
);
CREATE INDEX nostr_events_ref ON nostr_events (ref) WHERE ref <> '';
CREATE INDEX nostr_events_created ON nostr_events (created);

-- Events that an outside relay has yet to take.
CREATE TABLE nostr_outbox (id TEXT PRIMARY KEY);

-- Operations that have no final event yet.
CREATE TABLE nostr_open (id TEXT PRIMARY KEY, started BIGINT NOT NULL);

-- Grants, delegations and revocations. `slot` is what a newer event replaces.
CREATE TABLE nostr_rights (
    slot     TEXT PRIMARY KEY,
    by_admin BIGINT NOT NULL,
    expires  BIGINT NOT NULL,
    event    BLOB NOT NULL
);

-- NIP-98 events that have been used.
CREATE TABLE nostr_seen (id TEXT PRIMARY KEY, created BIGINT NOT NULL);
CREATE INDEX nostr_seen_created ON nostr_seen (created);

-- The catalogue that each node last gave the ops source, for when its relay is down.
CREATE TABLE nostr_catalogues (server TEXT PRIMARY KEY, catalogue BLOB NOT NULL);
