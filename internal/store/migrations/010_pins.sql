-- The client profiles that each source has been listed with. A source with no row is at its first use.
CREATE TABLE pin_profiles (
    source  TEXT NOT NULL,
    profile TEXT NOT NULL,
    PRIMARY KEY (source, profile)
);

CREATE TABLE pins (
    source           TEXT NOT NULL,
    kind             TEXT NOT NULL,
    name             TEXT NOT NULL,
    profile          TEXT NOT NULL,
    place            BIGINT NOT NULL, -- in the last listing, from 1; 0 once it is no longer offered
    founding         BIGINT NOT NULL, -- 1 if first use covers it, and only its signature kept it from being pinned
    pinned_at        BIGINT NOT NULL, -- Unix microseconds
    pin_hash         TEXT NOT NULL,   -- empty if there is no pin
    pin_definition   BLOB,
    pin_provenance   BLOB,
    offer_hash       TEXT NOT NULL,   -- empty unless an offer is held back
    offer_definition BLOB,
    offer_provenance BLOB,
    offer_problem    TEXT NOT NULL,   -- why its signature was refused
    PRIMARY KEY (source, kind, name, profile)
);

CREATE TABLE publisher_keys (
    id        TEXT NOT NULL PRIMARY KEY, -- RFC 7638 thumbprint
    publisher TEXT NOT NULL,
    pem       TEXT NOT NULL
);

-- The newest conformance receipt of each source.
CREATE TABLE receipts (
    source  TEXT NOT NULL PRIMARY KEY,
    receipt BLOB NOT NULL
);
