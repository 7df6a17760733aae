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

-- The latest id under each name, such as the last request that was sent with a key. The columns
-- that identify and date a row are named as in the inbox, with which it is pruned.
CREATE TABLE mats_latest (
    message_id  uuid   NOT NULL,
    stage       text   COLLATE "C" NOT NULL,
    latest      uuid   NOT NULL,
    recorded_at bigint NOT NULL,
    previous    uuid   NOT NULL,
    previous_at bigint NOT NULL,
    PRIMARY KEY (message_id, stage)
);
CREATE INDEX mats_latest_recorded_at ON mats_latest (recorded_at);

-- What operators see of the timers and retries in the outbox, by the id of their row. It is
-- a table of its own so that other messages pay nothing. A row is pruned once it is due.
CREATE TABLE mats_timers (
    id         uuid   NOT NULL PRIMARY KEY,
    due_at     bigint NOT NULL,
    since      bigint NOT NULL,
    trace_hash bigint NOT NULL,
    stage      text   COLLATE "C" NOT NULL,
    activity   text   NOT NULL,
    flow_key   text   COLLATE "C" NOT NULL,
    await_key  text   NOT NULL,
    trace_id   text   NOT NULL
);
CREATE INDEX mats_timers_stage ON mats_timers (stage, due_at, id);
CREATE INDEX mats_timers_flow_key ON mats_timers (flow_key, due_at, id) WHERE flow_key <> '';
CREATE INDEX mats_timers_trace_hash ON mats_timers (trace_hash, due_at, id) WHERE trace_hash <> 0;

-- Stages queue up behind a lock that is waited for, so each wait for this one is brief.
DO $$ BEGIN LOOP
    BEGIN SET LOCAL lock_timeout = '500ms'; LOCK TABLE mats_waits; RETURN; EXCEPTION
    WHEN lock_not_available THEN PERFORM pg_sleep(1); END; END LOOP; END $$;

-- What operators see of a wait. Older builds leave the defaults. No row is rewritten.
ALTER TABLE mats_waits
    ALTER stage TYPE text COLLATE "C",
    ADD IF NOT EXISTS activity   text   NOT NULL DEFAULT '',
    ADD IF NOT EXISTS flow_key   text   COLLATE "C" NOT NULL DEFAULT '',
    ADD IF NOT EXISTS await_key  text   COLLATE "C" NOT NULL DEFAULT '',
    ADD IF NOT EXISTS trace_id   text   NOT NULL DEFAULT '',
    ADD IF NOT EXISTS trace_hash bigint NOT NULL DEFAULT 0,
    ADD IF NOT EXISTS since      bigint NOT NULL DEFAULT 0,
    ADD IF NOT EXISTS due_at     bigint NOT NULL DEFAULT 0;

-- The table stays locked while these are built, for some seconds with a million parked flows.
-- To avoid that, first run the ALTER above by hand, and then each of these CONCURRENTLY.
CREATE INDEX IF NOT EXISTS mats_waits_stage ON mats_waits (stage, since, id);
CREATE INDEX IF NOT EXISTS mats_waits_flow_key ON mats_waits (flow_key, since, id) WHERE flow_key <> '';
CREATE INDEX IF NOT EXISTS mats_waits_await_key ON mats_waits (await_key, since, id) WHERE await_key <> '';
CREATE INDEX IF NOT EXISTS mats_waits_trace_hash ON mats_waits (trace_hash, since, id) WHERE trace_hash <> 0;

-- A negative version marks a migration that only adds, and that older builds can ignore.
INSERT INTO mats_schema (version) VALUES (-4);
