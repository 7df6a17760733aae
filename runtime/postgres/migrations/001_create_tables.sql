-- Times are Unix milliseconds.

-- One row for each message that a stage has processed.
CREATE TABLE mats_inbox (
    message_id  uuid   NOT NULL,
    stage       text   COLLATE "C" NOT NULL,
    recorded_at bigint NOT NULL,
    PRIMARY KEY (message_id, stage)
);
CREATE INDEX mats_inbox_recorded_at ON mats_inbox (recorded_at);

-- Messages that the broker has not confirmed yet. Most rows live for a moment,
-- so vacuum goes by the number of dead rows, however many timers are waiting,
-- and does not lock the table to shrink it.
CREATE TABLE mats_outbox (
    id         uuid     PRIMARY KEY,
    due_at     bigint   NOT NULL,
    claims     integer  NOT NULL DEFAULT 0,
    queue_kind smallint NOT NULL,
    fabric     text     COLLATE "C" NOT NULL,
    queue      text     NOT NULL,
    message_id bytea    NOT NULL,
    headers    bytea    NOT NULL,
    body       bytea    NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);
CREATE INDEX mats_outbox_due_at ON mats_outbox (fabric, due_at);
-- Large bodies are compressed already.
ALTER TABLE mats_outbox ALTER body SET STORAGE EXTERNAL;

-- How often a message suspected of killing its process has been started.
CREATE TABLE mats_runs (
    message_id  uuid    NOT NULL,
    stage       text    COLLATE "C" NOT NULL,
    runs        integer NOT NULL,
    recorded_at bigint  NOT NULL,
    PRIMARY KEY (message_id, stage)
);
CREATE INDEX mats_runs_recorded_at ON mats_runs (recorded_at);

CREATE TABLE mats_schema (version integer PRIMARY KEY);
INSERT INTO mats_schema (version) VALUES (1);
