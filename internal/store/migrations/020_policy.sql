-- Times are Unix milliseconds.

-- The latest read of each kind, private or untrusted, by each caller.
CREATE TABLE flow_marks (
    caller  TEXT NOT NULL,
    label   TEXT NOT NULL,
    origin  TEXT NOT NULL, -- the source that was read
    expires BIGINT NOT NULL,
    PRIMARY KEY (caller, label)
);

-- Destinations that a person has opened in spite of those marks.
CREATE TABLE flow_openings (
    caller      TEXT NOT NULL,
    destination TEXT NOT NULL, -- SOURCE or SOURCE/TOOL
    expires     BIGINT NOT NULL,
    PRIMARY KEY (caller, destination)
);

-- The calls that count against a rule's rate, numbered per rule and caller.
CREATE TABLE rate_calls (
    rule    TEXT NOT NULL,
    caller  TEXT NOT NULL,
    n       BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (rule, caller, n)
);
CREATE INDEX rate_calls_expires ON rate_calls (expires);

CREATE TABLE pass_revocations (id TEXT PRIMARY KEY, expires BIGINT NOT NULL);
