-- Whatever gives authority is in a sealed column, bound to its row's id. The other columns only find rows.
CREATE TABLE approval_requests (
    id      TEXT PRIMARY KEY,
    caller  TEXT NOT NULL,
    lookup  TEXT UNIQUE,     -- keyed hash of the action; NULL once a repeat is a new request
    created BIGINT NOT NULL, -- Unix microseconds
    expires BIGINT NOT NULL, -- Unix seconds
    sealed  BLOB NOT NULL
);

-- A call is kept only while it can still run, and apart, so that an answer does not rewrite it.
CREATE TABLE approval_calls (
    id     TEXT PRIMARY KEY,
    bytes  BIGINT NOT NULL,
    sealed BLOB NOT NULL
);

CREATE TABLE approval_standing (id TEXT PRIMARY KEY, sealed BLOB NOT NULL);

CREATE TABLE approvers (id TEXT PRIMARY KEY, sealed BLOB NOT NULL);

-- Where each source last led, since a wrapped one is in no file.
CREATE TABLE approval_targets (source TEXT PRIMARY KEY, target TEXT NOT NULL);
