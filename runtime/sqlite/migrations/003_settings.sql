-- What the replicas of a service agree on, by name.
CREATE TABLE mats_settings (
    fabric TEXT NOT NULL,
    name   TEXT NOT NULL,
    value  TEXT NOT NULL,
    PRIMARY KEY (fabric, name)
);

-- A negative version marks a migration that only adds, and that older builds can ignore.
INSERT INTO mats_schema (version) VALUES (-3);
