-- Flows that are parked in a timeout, a gather or an await. timer is the id of the
-- outbox row that ends the wait, or all zeros.
CREATE TABLE mats_waits (
    id    BLOB    NOT NULL PRIMARY KEY,
    timer BLOB    NOT NULL,
    size  INTEGER NOT NULL,
    parts INTEGER NOT NULL,
    stage TEXT    NOT NULL,
    body  BLOB    NOT NULL
);

-- The answers that a gather has had so far.
CREATE TABLE mats_wait_parts (
    wait_id BLOB    NOT NULL,
    branch  INTEGER NOT NULL,
    body    BLOB    NOT NULL,
    PRIMARY KEY (wait_id, branch)
);

INSERT INTO mats_schema (version) VALUES (2);
