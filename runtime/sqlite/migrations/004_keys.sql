-- The keys that have a live flow, or requests that wait for their turn.
CREATE TABLE mats_keys (
    id      BLOB    NOT NULL PRIMARY KEY,
    wait_id BLOB    NOT NULL,
    queue   BLOB    NOT NULL,
    head    INTEGER NOT NULL,
    tail    INTEGER NOT NULL,
    early   INTEGER NOT NULL
) WITHOUT ROWID;

-- The latest id under each name, such as the last request that was sent with a key. The columns
-- that identify and date a row are named as in the inbox, with which it is pruned.
CREATE TABLE mats_latest (
    message_id  BLOB    NOT NULL,
    stage       TEXT    NOT NULL,
    latest      BLOB    NOT NULL,
    recorded_at INTEGER NOT NULL,
    previous    BLOB    NOT NULL,
    previous_at INTEGER NOT NULL,
    PRIMARY KEY (message_id, stage)
) WITHOUT ROWID;
CREATE INDEX mats_latest_recorded_at ON mats_latest (recorded_at);

-- What operators see of the timers and retries in the outbox, by the id of their row. It is
-- a table of its own so that other messages pay nothing. A row is pruned once it is due.
CREATE TABLE mats_timers (
    id         BLOB    NOT NULL PRIMARY KEY,
    due_at     INTEGER NOT NULL,
    since      INTEGER NOT NULL,
    trace_hash INTEGER NOT NULL,
    stage      TEXT    NOT NULL,
    activity   TEXT    NOT NULL,
    flow_key   TEXT    NOT NULL,
    await_key  TEXT    NOT NULL,
    trace_id   TEXT    NOT NULL
) WITHOUT ROWID;
CREATE INDEX mats_timers_stage ON mats_timers (stage, due_at, id);
CREATE INDEX mats_timers_flow_key ON mats_timers (flow_key, due_at, id) WHERE flow_key <> '';
CREATE INDEX mats_timers_trace_hash ON mats_timers (trace_hash, due_at, id) WHERE trace_hash <> 0;

-- What operators see of a wait. Older builds leave the defaults. No row is rewritten.
ALTER TABLE mats_waits ADD activity   TEXT    NOT NULL DEFAULT '';
ALTER TABLE mats_waits ADD flow_key   TEXT    NOT NULL DEFAULT '';
ALTER TABLE mats_waits ADD await_key  TEXT    NOT NULL DEFAULT '';
ALTER TABLE mats_waits ADD trace_id   TEXT    NOT NULL DEFAULT '';
ALTER TABLE mats_waits ADD trace_hash INTEGER NOT NULL DEFAULT 0;
ALTER TABLE mats_waits ADD since      INTEGER NOT NULL DEFAULT 0;
ALTER TABLE mats_waits ADD due_at     INTEGER NOT NULL DEFAULT 0;
CREATE INDEX mats_waits_stage ON mats_waits (stage, since, id);
CREATE INDEX mats_waits_flow_key ON mats_waits (flow_key, since, id) WHERE flow_key <> '';
CREATE INDEX mats_waits_await_key ON mats_waits (await_key, since, id) WHERE await_key <> '';
CREATE INDEX mats_waits_trace_hash ON mats_waits (trace_hash, since, id) WHERE trace_hash <> 0;

-- A negative version marks a migration that only adds, and that older builds can ignore.
INSERT INTO mats_schema (version) VALUES (-4);
