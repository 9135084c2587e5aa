CREATE TABLE ledger (
    seq    INTEGER PRIMARY KEY, -- position in the Merkle log, from 0
    entry  BLOB NOT NULL,       -- the JSON that is hashed
    hashes BLOB NOT NULL,       -- its leaf hash, then each subtree that it completes
    detail BLOB                 -- salt and arguments, encrypted; NULL once erased
);

-- Only the newest checkpoint is kept, so that cutting the log short needs a copy from back then.
CREATE TABLE ledger_head (checkpoint BLOB NOT NULL);

-- One row for every 4,096 entries; see ledger/index.go.
CREATE TABLE ledger_index (
    chunk       BIGINT PRIMARY KEY,
    min_time    BIGINT NOT NULL,
    max_time    BIGINT NOT NULL,
    oldest_call BIGINT NOT NULL, -- the first call that an outcome in this chunk ends
    postings    BLOB NOT NULL
);
