-- Times are Unix milliseconds, and UUIDs are 16 bytes.

-- One row for each message that a stage has processed.
CREATE TABLE mats_inbox (
    message_id  BLOB    NOT NULL,
    stage       TEXT    NOT NULL,
    recorded_at INTEGER NOT NULL,
    PRIMARY KEY (message_id, stage)
) WITHOUT ROWID;
CREATE INDEX mats_inbox_recorded_at ON mats_inbox (recorded_at);

-- Messages that the broker has not confirmed yet.
CREATE TABLE mats_outbox (
    id         BLOB    NOT NULL PRIMARY KEY,
    due_at     INTEGER NOT NULL,
    claims     INTEGER NOT NULL DEFAULT 0,
    queue_kind INTEGER NOT NULL,
    fabric     TEXT    NOT NULL,
    queue      TEXT    NOT NULL,
    message_id BLOB    NOT NULL,
    headers    BLOB    NOT NULL,
    body       BLOB    NOT NULL
);
CREATE INDEX mats_outbox_due_at ON mats_outbox (fabric, due_at);

-- How often a message suspected of killing its process has been started.
CREATE TABLE mats_runs (
    message_id  BLOB    NOT NULL,
    stage       TEXT    NOT NULL,
    runs        INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL,
    PRIMARY KEY (message_id, stage)
) WITHOUT ROWID;
CREATE INDEX mats_runs_recorded_at ON mats_runs (recorded_at);

CREATE TABLE mats_schema (version INTEGER PRIMARY KEY);
INSERT INTO mats_schema (version) VALUES (1);
