-- The keys that have a live flow, or requests that wait for their turn. A row lives no
-- longer than its flows, so vacuum is set as for the outbox.
CREATE TABLE mats_keys (
    id      uuid   NOT NULL PRIMARY KEY,
    wait_id uuid   NOT NULL,
    queue   uuid   NOT NULL,
    head    bigint NOT NULL,
    tail    bigint NOT NULL,
    early   bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);

-- The latest request that was sent with each key, and the one before it. The columns
-- that identify and date a row are named as in the inbox, with which it is pruned.
CREATE TABLE mats_last_sent (
    message_id  uuid   NOT NULL,
    stage       text   COLLATE "C" NOT NULL,
    latest      uuid   NOT NULL,
    recorded_at bigint NOT NULL,
    previous    uuid   NOT NULL,
    previous_at bigint NOT NULL,
    PRIMARY KEY (message_id, stage)
);
CREATE INDEX mats_last_sent_recorded_at ON mats_last_sent (recorded_at);

-- What operators see of a wait. Older builds leave the defaults. No row is rewritten.
ALTER TABLE mats_waits
    ALTER stage TYPE text COLLATE "C",
    ADD activity   text   NOT NULL DEFAULT '',
    ADD flow_key   text   COLLATE "C" NOT NULL DEFAULT '',
    ADD await_key  text   COLLATE "C" NOT NULL DEFAULT '',
    ADD trace_id   text   NOT NULL DEFAULT '',
    ADD trace_hash bigint NOT NULL DEFAULT 0,
    ADD since      bigint NOT NULL DEFAULT 0,
    ADD due_at     bigint NOT NULL DEFAULT 0;

-- A negative version marks a migration that only adds, and that older builds can ignore.
INSERT INTO mats_schema (version) VALUES (-4);
