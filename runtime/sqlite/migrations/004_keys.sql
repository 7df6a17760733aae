-- The keys that have a live flow, or requests that wait for their turn.
CREATE TABLE mats_keys (
    id      BLOB    NOT NULL PRIMARY KEY,
    wait_id BLOB    NOT NULL,
    queue   BLOB    NOT NULL,
    head    INTEGER NOT NULL,
    tail    INTEGER NOT NULL,
    early   INTEGER NOT NULL
) WITHOUT ROWID;

-- The latest request that was sent with each key, and the one before it. The columns
-- that identify and date a row are named as in the inbox, with which it is pruned.
CREATE TABLE mats_last_sent (
    message_id  BLOB    NOT NULL,
    stage       TEXT    NOT NULL,
    latest      BLOB    NOT NULL,
    recorded_at INTEGER NOT NULL,
    previous    BLOB    NOT NULL,
    previous_at INTEGER NOT NULL,
    PRIMARY KEY (message_id, stage)
) WITHOUT ROWID;
CREATE INDEX mats_last_sent_recorded_at ON mats_last_sent (recorded_at);

-- What operators see of a wait. Older builds leave the defaults. No row is rewritten.
ALTER TABLE mats_waits ADD activity   TEXT    NOT NULL DEFAULT '';
ALTER TABLE mats_waits ADD flow_key   TEXT    NOT NULL DEFAULT '';
ALTER TABLE mats_waits ADD await_key  TEXT    NOT NULL DEFAULT '';
ALTER TABLE mats_waits ADD trace_id   TEXT    NOT NULL DEFAULT '';
ALTER TABLE mats_waits ADD trace_hash INTEGER NOT NULL DEFAULT 0;
ALTER TABLE mats_waits ADD since      INTEGER NOT NULL DEFAULT 0;
ALTER TABLE mats_waits ADD due_at     INTEGER NOT NULL DEFAULT 0;

-- A negative version marks a migration that only adds, and that older builds can ignore.
INSERT INTO mats_schema (version) VALUES (-4);
