-- The keys that have a live flow, or requests that wait for their turn.
CREATE TABLE IF NOT EXISTS mats_keys (
    id      BINARY(16) NOT NULL PRIMARY KEY,
    wait_id BINARY(16) NOT NULL,
    queue   BINARY(16) NOT NULL,
    head    BIGINT     NOT NULL,
    tail    BIGINT     NOT NULL,
    early   BIGINT     NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- The latest id under each name, such as the last request that was sent with a key. The columns
-- that identify and date a row are named as in the inbox, with which it is pruned.
CREATE TABLE IF NOT EXISTS mats_latest (
    message_id  BINARY(16)      NOT NULL,
    stage       VARBINARY(1024) NOT NULL,
    latest      BINARY(16)      NOT NULL,
    recorded_at BIGINT          NOT NULL,
    previous    BINARY(16)      NOT NULL,
    previous_at BIGINT          NOT NULL,
    PRIMARY KEY (message_id, stage),
    INDEX by_time (recorded_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- What operators see of the timers and retries in the outbox, by the id of their row. It is
-- a table of its own so that other messages pay nothing. A row is pruned once it is due.
CREATE TABLE IF NOT EXISTS mats_timers (
    id         BINARY(16)      NOT NULL PRIMARY KEY,
    due_at     BIGINT          NOT NULL,
    since      BIGINT          NOT NULL,
    trace_hash BIGINT          NOT NULL,
    stage      VARBINARY(1024) NOT NULL,
    activity   VARBINARY(16)   NOT NULL,
    flow_key   VARBINARY(256)  NOT NULL,
    await_key  VARBINARY(256)  NOT NULL,
    trace_id   LONGBLOB        NOT NULL,
    INDEX by_stage (stage, due_at, id),
    INDEX by_flow_key (flow_key, due_at, id),
    INDEX by_trace_hash (trace_hash, due_at, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- MySQL has no IF NOT EXISTS for columns or indexes, so replicas take turns, and each looks
-- before it alters. A lock's name holds for the whole server, and has up to 64 characters.
SET @mats_lock = concat('matsgen ', crc32(database()));
DO GET_LOCK(@mats_lock, 86400);
-- Stages queue up behind an ALTER that waits for a transaction, so it gives up soon, and is run again.
SET @mats_timeout = @@session.lock_wait_timeout, SESSION lock_wait_timeout = 2;

-- What operators see of a wait. Older builds leave the defaults. No row is rewritten.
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

-- The indexes are built while the table is in use.
SET @mats_change = IF(EXISTS (SELECT 1 FROM information_schema.statistics
    WHERE table_schema = database() AND table_name = 'mats_waits' AND index_name = 'by_stage'), 'DO 0',
'ALTER TABLE mats_waits
    ADD INDEX by_stage (stage, since, id),
    ADD INDEX by_flow_key (flow_key, since, id),
    ADD INDEX by_await_key (await_key, since, id),
    ADD INDEX by_trace_hash (trace_hash, since, id), LOCK = NONE');
PREPARE mats_change FROM @mats_change;
EXECUTE mats_change;
DEALLOCATE PREPARE mats_change;

SET SESSION lock_wait_timeout = @mats_timeout;
DO RELEASE_LOCK(@mats_lock);

-- A negative version marks a migration that only adds, and that older builds can ignore.
INSERT INTO mats_schema (version) VALUES (-4) ON DUPLICATE KEY UPDATE version = version;
