-- The notebook's log. Only `published` ever changes.
CREATE TABLE evidence_events (
    seq       BIGINT PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    published BIGINT NOT NULL,
    receipt   BLOB NOT NULL,
    envelope  BLOB NOT NULL
);

-- One row. Each release or suppression makes a new revision.
CREATE TABLE evidence_publication (revision BIGINT NOT NULL);
INSERT INTO evidence_publication (revision) VALUES (0);

-- The search index: which documents of a block of 4096 have a term, and how much it weighs in each.
CREATE TABLE evidence_terms (
    term     TEXT NOT NULL,
    block    BIGINT NOT NULL,
    postings BLOB NOT NULL,
    PRIMARY KEY (term, block)
);

CREATE TABLE evidence_projects (
    id           TEXT PRIMARY KEY,
    listed       BIGINT NOT NULL,
    seq          BIGINT NOT NULL,
    head         TEXT NOT NULL,
    constitution BLOB NOT NULL
);

CREATE TABLE evidence_members (
    project TEXT NOT NULL,
    member  TEXT NOT NULL,
    joined  BIGINT NOT NULL, -- 0: only invited
    PRIMARY KEY (project, member)
);

-- Each project's audit log.
CREATE TABLE evidence_commands (
    project  TEXT NOT NULL,
    seq      BIGINT NOT NULL,
    id       TEXT NOT NULL UNIQUE,
    reviewed TEXT NOT NULL, -- the contribution that a review is of
    record   BLOB NOT NULL,
    command  BLOB NOT NULL,
    PRIMARY KEY (project, seq)
);
CREATE INDEX evidence_commands_reviewed ON evidence_commands (project, reviewed, seq);

CREATE TABLE evidence_contributions (
    doc          BIGINT PRIMARY KEY,
    project      TEXT NOT NULL,
    id           TEXT NOT NULL,
    seq          BIGINT NOT NULL, -- of its command
    constitution TEXT NOT NULL,   -- the digest at admission
    review       TEXT NOT NULL,
    UNIQUE (project, id)
);

-- Drafts that have yet to be approved. `draft` is sealed.
CREATE TABLE evidence_drafts (id TEXT PRIMARY KEY, expires BIGINT NOT NULL, draft BLOB NOT NULL);
