-- One row for each time that import changed a file, until restore undoes it.
CREATE TABLE imports (
    seq    BIGINT PRIMARY KEY,
    path   TEXT NOT NULL,
    sealed BLOB NOT NULL -- the file as it was, which holds secrets, and the edits
);
