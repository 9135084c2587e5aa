-- One row, which every writer reads first. On PostgreSQL, its lock makes them take turns.
CREATE TABLE state (
    epoch BIGINT NOT NULL,
    moved BIGINT NOT NULL, -- 1 once this store has been moved to another
    head  BLOB             -- the ledger's newest checkpoint, and no older one: cutting it short takes a copy from back then
);
INSERT INTO state (epoch, moved) VALUES (1, 0);

-- Empty on SQLite, where the keys are a file.
CREATE TABLE shared_keys (wrapped BLOB NOT NULL);
