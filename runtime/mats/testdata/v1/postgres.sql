-- The runtime's tables as version 1 left them. Never edit this file.
CREATE TABLE mats_inbox (
    message_id  uuid   NOT NULL,
    stage       text   COLLATE "C" NOT NULL,
    recorded_at bigint NOT NULL,
    PRIMARY KEY (message_id, stage)
);
CREATE INDEX mats_inbox_recorded_at ON mats_inbox (recorded_at);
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
ALTER TABLE mats_outbox ALTER body SET STORAGE EXTERNAL;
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
INSERT INTO mats_inbox (message_id, stage, recorded_at) VALUES ('019b7a52-0c00-7000-8000-000000000006', 'v1.T.done', 4102444800000);
INSERT INTO mats_runs (message_id, stage, runs, recorded_at) VALUES ('019b7a52-0c00-7000-8000-000000000006', 'v1.T.done', 2, 4102444800000);
INSERT INTO mats_outbox (id, due_at, claims, queue_kind, fabric, queue, message_id, headers, body)
VALUES ('019b7a52-0c00-7000-a000-000000000007', 1700000000000, 1, 0, 'v1.', 'T.done', '\x30313962376135322d306330302d373030302d383030302d303030303030303030303037', '\x056f776e65720473686f70', '\x7b2276223a312c226964223a2230313962376135322d306330302d373030302d383030302d303030303030303030303037222c22666c6f77223a7b226964223a2230313962376135322d306330302d373030302d393030302d303030303030303030303037222c2274726163654964223a2273616d706c655b375d222c22617070223a2273686f70222c22737461727465644174223a313739383735303030303030307d2c22746f223a22542e646f6e65222c2266726f6d223a22542e746f703a4261636b222c2273656e744174223a313739383735303030303030332c2263616c6c73223a322c227374617465223a226f7574626f78222c2264617461223a22726f77227d');
