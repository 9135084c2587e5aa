-- One-time links, sessions, and what a passkey has been asked to sign. The browser
-- holds a random ticket; the row is found by its hash, and sealed to it.
CREATE TABLE console_tickets (
    hash    TEXT PRIMARY KEY,
    expires BIGINT NOT NULL, -- Unix seconds, for clearing up; the sealed copy is what counts
    sealed  BLOB NOT NULL
);
