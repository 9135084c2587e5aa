-- The identity provider's tokens for this caller are refused if they were issued at or before `revoked`.
CREATE TABLE revoked_callers (
    name    TEXT PRIMARY KEY,
    revoked BIGINT NOT NULL
);
