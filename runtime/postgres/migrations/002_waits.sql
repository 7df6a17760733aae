-- Flows that are parked in a timeout, a gather or an await. timer is the id of the
-- outbox row that ends the wait, or all zeros.
CREATE TABLE mats_waits (
    id    uuid    NOT NULL PRIMARY KEY,
    timer uuid    NOT NULL,
    size  bigint  NOT NULL,
    parts integer NOT NULL,
    stage text    NOT NULL,
    body  bytea   NOT NULL
);

-- The answers that a gather has had so far.
CREATE TABLE mats_wait_parts (
    wait_id uuid    NOT NULL,
    branch  integer NOT NULL,
    body    bytea   NOT NULL,
    PRIMARY KEY (wait_id, branch)
);

INSERT INTO mats_schema (version) VALUES (2);
