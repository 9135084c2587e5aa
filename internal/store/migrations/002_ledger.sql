CREATE TABLE ledger (
    seq    INTEGER PRIMARY KEY, -- position in the Merkle log, from 0; only INTEGER spares SQLite a second tree
    entry  BLOB NOT NULL,       -- the JSON that is hashed
    hashes BLOB NOT NULL,       -- its leaf hash, then each subtree that it completes
    detail BLOB                 -- salt and arguments, encrypted; NULL once erased
);

-- One row for every 4,096 entries; see ledger/index.go.
CREATE TABLE ledger_index (
    chunk       BIGINT PRIMARY KEY,
    min_time    BIGINT NOT NULL,
    max_time    BIGINT NOT NULL,
    oldest_call BIGINT NOT NULL, -- the first call that an outcome in this chunk ends
    postings    BLOB NOT NULL
);

-- For each rotation of the signing key: its entry, and a note that the old key and the new both signed.
CREATE TABLE ledger_handovers (seq BIGINT PRIMARY KEY, note BLOB NOT NULL);

-- Retention has erased the arguments before done, and has recorded that it will up to goal.
CREATE TABLE ledger_retention (done BIGINT NOT NULL, goal BIGINT NOT NULL);
INSERT INTO ledger_retention (done, goal) VALUES (0, 0);
