-- Times are Unix milliseconds, and UUIDs are 16 bytes. Names are binary, since
-- collations ignore case or trailing spaces.
--
-- DDL cannot be rolled back, so every statement is safe to repeat, also from
-- several connections at once, and the version is recorded last.

-- One row for each message that a stage has processed.
CREATE TABLE IF NOT EXISTS mats_inbox (
    message_id  BINARY(16)      NOT NULL,
    stage       VARBINARY(1024) NOT NULL,
    recorded_at BIGINT          NOT NULL,
    PRIMARY KEY (message_id, stage),
    INDEX by_time (recorded_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Messages that the broker has not confirmed yet. The size is stored because
-- length() reads the whole body.
CREATE TABLE IF NOT EXISTS mats_outbox (
    id         BINARY(16)      NOT NULL PRIMARY KEY,
    due_at     BIGINT          NOT NULL,
    claims     INT             NOT NULL DEFAULT 0,
    queue_kind SMALLINT        NOT NULL,
    fabric     VARBINARY(1024) NOT NULL,
    queue      BLOB            NOT NULL,
    message_id LONGBLOB        NOT NULL,
    headers    LONGBLOB        NOT NULL,
    body       LONGBLOB        NOT NULL,
    size       BIGINT AS (length(headers) + length(body)) STORED,
    INDEX by_time (fabric, due_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- How often a message suspected of killing its process has been started.
CREATE TABLE IF NOT EXISTS mats_runs (
    message_id  BINARY(16)      NOT NULL,
    stage       VARBINARY(1024) NOT NULL,
    runs        INT             NOT NULL,
    recorded_at BIGINT          NOT NULL,
    PRIMARY KEY (message_id, stage),
    INDEX by_time (recorded_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS mats_schema (version INT NOT NULL PRIMARY KEY) ENGINE = InnoDB;
INSERT INTO mats_schema (version) VALUES (1) ON DUPLICATE KEY UPDATE version = version;
