-- What processes must agree on about a login. Its tokens are in the vault, under its id.
CREATE TABLE logins (
    id        TEXT PRIMARY KEY,
    source    TEXT NOT NULL,
    person    TEXT NOT NULL,   -- empty where all callers share the login
    challenge TEXT NOT NULL,   -- JSON: what the server has asked for since the last sign-in, or empty
    lease     BIGINT NOT NULL  -- until when, in milliseconds, one process may renew the tokens
);
