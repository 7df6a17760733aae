-- The answers to browsers' calls, kept so that any replica can hand them over after a reconnect.
CREATE TABLE IF NOT EXISTS mats_socket_replies (
    id        VARBINARY(64) NOT NULL,
    stored_at BIGINT        NOT NULL,
    body      LONGBLOB      NOT NULL,
    PRIMARY KEY (id, stored_at),
    INDEX by_time (stored_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- The latest events of each topic that is exposed to browsers, in the order that they are replayed.
CREATE TABLE IF NOT EXISTS mats_socket_events (
    log       VARBINARY(400) NOT NULL,
    seq       BIGINT         NOT NULL,
    id        VARBINARY(64)  NOT NULL,
    stored_at BIGINT         NOT NULL,
    body      LONGBLOB       NOT NULL,
    PRIMARY KEY (log, seq)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- A negative version marks a migration that only adds, and that older builds can ignore.
INSERT INTO mats_schema (version) VALUES (-5) ON DUPLICATE KEY UPDATE version = version;
