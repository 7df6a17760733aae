-- The answers to browsers' calls, kept so that any replica can hand them over after a reconnect.
CREATE TABLE mats_socket_replies (
    id        TEXT    NOT NULL,
    stored_at INTEGER NOT NULL,
    body      BLOB    NOT NULL,
    PRIMARY KEY (id, stored_at)
);
CREATE INDEX mats_socket_replies_stored_at ON mats_socket_replies (stored_at);

-- The latest events of each topic that is exposed to browsers, in the order that they are replayed.
CREATE TABLE mats_socket_events (
    log       TEXT    NOT NULL,
    seq       INTEGER NOT NULL,
    id        TEXT    NOT NULL,
    stored_at INTEGER NOT NULL,
    body      BLOB    NOT NULL,
    PRIMARY KEY (log, seq)
);

-- A negative version marks a migration that only adds, and that older builds can ignore.
INSERT INTO mats_schema (version) VALUES (-5);
