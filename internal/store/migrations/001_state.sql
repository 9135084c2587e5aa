CREATE TABLE state (epoch BIGINT NOT NULL);
INSERT INTO state (epoch) VALUES (1);
