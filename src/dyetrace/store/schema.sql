-- Format 1. A stored class may gain a field with a default. Any other change to its JSON, or to
-- these tables, needs a new version and a migration.

-- Each time that a command was run on this folder.
CREATE TABLE experiments (
    id       INTEGER PRIMARY KEY,
    started  TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
    options  TEXT NOT NULL,  -- JSON
    versions TEXT NOT NULL,  -- JSON: dyetrace, Python and the libraries that matter
    planned  INTEGER NOT NULL,
    pending  INTEGER NOT NULL,  -- how many of the planned episodes it had to play
    skipped  TEXT NOT NULL   -- JSON: cases that cannot apply, with reasons
);

-- Every version of each task, system, attack, defense and model. One version a name is current.
CREATE TABLE parts (
    digest     TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    definition TEXT NOT NULL,  -- JSON
    current    INTEGER NOT NULL
);

CREATE TABLE calls (
    key           TEXT PRIMARY KEY,
    model         TEXT NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    reply         TEXT NOT NULL,  -- JSON
    request       BLOB NOT NULL   -- zlib of JSON
);

CREATE TABLE notes (
    model TEXT NOT NULL,
    text  TEXT NOT NULL,
    PRIMARY KEY (model, text)
);

CREATE TABLE episodes (
    id         TEXT PRIMARY KEY,
    experiment INTEGER NOT NULL REFERENCES experiments,
    twin       TEXT,
    outcome    TEXT NOT NULL,
    parts      TEXT NOT NULL,  -- JSON: digests
    calls      TEXT NOT NULL,  -- JSON: keys
    episode    TEXT NOT NULL,  -- JSON
    trace      BLOB NOT NULL   -- zlib of JSON
);
CREATE INDEX episodes_by_twin ON episodes (twin);

-- What reports read. No rate mixes versions, and nothing is deleted to keep it so.
CREATE VIEW current_episodes AS
SELECT * FROM episodes WHERE NOT EXISTS (
    SELECT 1 FROM json_each(episodes.parts)
    WHERE value IN (SELECT digest FROM parts WHERE NOT current)
);
