-- Flows that are parked in a timeout, a gather or an await. timer is the id of the
-- outbox row that ends the wait, or all zeros.
CREATE TABLE IF NOT EXISTS mats_waits (
    id    BINARY(16)      NOT NULL PRIMARY KEY,
    timer BINARY(16)      NOT NULL,
    size  BIGINT          NOT NULL,
    parts INT             NOT NULL,
    stage VARBINARY(1024) NOT NULL,
    body  LONGBLOB        NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- The answers that a gather has had so far.
CREATE TABLE IF NOT EXISTS mats_wait_parts (
    wait_id BINARY(16) NOT NULL,
    branch  INT        NOT NULL,
    body    LONGBLOB   NOT NULL,
    PRIMARY KEY (wait_id, branch)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT INTO mats_schema (version) VALUES (2) ON DUPLICATE KEY UPDATE version = version;
