-- One row. `owner` labels this workspace's pods. While `deleted` is set, only the removal of pods goes on.
CREATE TABLE workspace (
  id TEXT NOT NULL,
  owner TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  deleted INTEGER NOT NULL
);

CREATE TABLE tokens (
  hash BLOB PRIMARY KEY,
  id TEXT NOT NULL,
  record TEXT NOT NULL
) WITHOUT ROWID;

-- A connection that is no longer current is kept until its last pod is gone.
CREATE TABLE connections (
  number INTEGER PRIMARY KEY,
  is_current INTEGER NOT NULL,
  connected_at INTEGER NOT NULL,
  config TEXT NOT NULL,
  secrets BLOB NOT NULL
);
