-- The keys that have a live flow, or requests that wait for their turn.
CREATE TABLE IF NOT EXISTS mats_keys (
    id      BINARY(16) NOT NULL PRIMARY KEY,
    wait_id BINARY(16) NOT NULL,
    queue   BINARY(16) NOT NULL,
    head    BIGINT     NOT NULL,
    tail    BIGINT     NOT NULL,
    early   BIGINT     NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- The latest request that was sent with each key, and the one before it. The columns
-- that identify and date a row are named as in the inbox, with which it is pruned.
CREATE TABLE IF NOT EXISTS mats_last_sent (
    message_id  BINARY(16)      NOT NULL,
    stage       VARBINARY(1024) NOT NULL,
    latest      BINARY(16)      NOT NULL,
    recorded_at BIGINT          NOT NULL,
    previous    BINARY(16)      NOT NULL,
    previous_at BIGINT          NOT NULL,
    PRIMARY KEY (message_id, stage),
    INDEX by_time (recorded_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- What operators see of a wait. Older builds leave the defaults. No row is rewritten.
-- MySQL has no IF NOT EXISTS for columns or indexes, so the statement is chosen first.
SET @mats_change = IF(EXISTS (SELECT 1 FROM information_schema.columns
    WHERE table_schema = database() AND table_name = 'mats_waits' AND column_name = 'since'), 'DO 0',
'ALTER TABLE mats_waits
    ADD activity   VARBINARY(16)  NOT NULL DEFAULT '''',
    ADD flow_key   VARBINARY(256) NOT NULL DEFAULT '''',
    ADD await_key  VARBINARY(256) NOT NULL DEFAULT '''',
    ADD trace_id   LONGBLOB,
    ADD trace_hash BIGINT         NOT NULL DEFAULT 0,
    ADD since      BIGINT         NOT NULL DEFAULT 0,
    ADD due_at     BIGINT         NOT NULL DEFAULT 0');
PREPARE mats_change FROM @mats_change;
EXECUTE mats_change;
DEALLOCATE PREPARE mats_change;

-- A negative version marks a migration that only adds, and that older builds can ignore.
INSERT INTO mats_schema (version) VALUES (-4) ON DUPLICATE KEY UPDATE version = version;
