-- What the replicas of a service agree on, by name.
CREATE TABLE IF NOT EXISTS mats_settings (
    fabric VARBINARY(1024) NOT NULL,
    name   VARBINARY(1024) NOT NULL,
    value  LONGBLOB        NOT NULL,
    PRIMARY KEY (fabric, name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- A negative version marks a migration that only adds, and that older builds can ignore.
INSERT INTO mats_schema (version) VALUES (-3) ON DUPLICATE KEY UPDATE version = version;
