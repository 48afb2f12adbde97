CREATE TABLE admission_resources (
  id TEXT PRIMARY KEY,
  record TEXT NOT NULL
) WITHOUT ROWID;

-- The requests that wait or hold a slot.
CREATE TABLE admission_requests (
  execution_id TEXT NOT NULL,
  request_id TEXT NOT NULL,
  record TEXT NOT NULL,
  PRIMARY KEY (execution_id, request_id)
) WITHOUT ROWID;

-- The newest requests that have ended, numbered in that order. Their ids cannot be used again.
CREATE TABLE admission_history (
  number INTEGER PRIMARY KEY,
  execution_id TEXT NOT NULL,
  request_id TEXT NOT NULL,
  record TEXT NOT NULL,
  UNIQUE (execution_id, request_id)
);
