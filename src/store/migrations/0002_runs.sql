-- `id` and `phase` are NULL for the holder of a warm, stray or doubted pod. `expires_at` is NULL while a pod is left.
CREATE TABLE runs (
  number INTEGER PRIMARY KEY,
  id TEXT UNIQUE,
  phase TEXT,
  expires_at INTEGER,
  record TEXT NOT NULL
);
CREATE INDEX runs_by_phase ON runs (phase);
CREATE INDEX runs_by_expiry ON runs (expires_at);

-- `expires_at` is NULL until the job ends. `spec` is sealed, and NULL once it is delivered or the job has ended.
-- `drained` is the version up to which entries have been handed out by `drain`.
CREATE TABLE jobs (
  number INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  run_id TEXT NOT NULL,
  expires_at INTEGER,
  drained INTEGER NOT NULL DEFAULT 0,
  record TEXT NOT NULL,
  spec BLOB
);
CREATE INDEX jobs_by_run ON jobs (run_id);
CREATE INDEX jobs_by_expiry ON jobs (expires_at);

-- The harness's latest view, in parts because it can be larger than a row.
CREATE TABLE job_views (
  job_id TEXT NOT NULL,
  part INTEGER NOT NULL,
  text TEXT NOT NULL,
  PRIMARY KEY (job_id, part)
) WITHOUT ROWID;

CREATE TABLE job_entries (
  job_id TEXT NOT NULL,
  version INTEGER NOT NULL,
  list TEXT NOT NULL,
  text TEXT NOT NULL,
  PRIMARY KEY (job_id, version)
) WITHOUT ROWID;

CREATE TABLE pod_logs (
  run INTEGER NOT NULL,
  pod INTEGER NOT NULL,
  text TEXT NOT NULL,
  PRIMARY KEY (run, pod)
) WITHOUT ROWID;

-- The latest pod starts, as a ring.
CREATE TABLE starts (
  slot INTEGER PRIMARY KEY,
  at INTEGER NOT NULL,
  took_ms INTEGER NOT NULL,
  was_warm INTEGER NOT NULL
);

-- Ended jobs by hour, state and reason. `reason` is empty where there is none.
CREATE TABLE endings (
  hour INTEGER NOT NULL,
  state TEXT NOT NULL,
  reason TEXT NOT NULL,
  count INTEGER NOT NULL,
  PRIMARY KEY (hour, state, reason)
) WITHOUT ROWID;
