-- Who made a run or a job, and its labels as a JSON object. `command` is sealed, and starts with its key's id.
ALTER TABLE runs ADD COLUMN created_by TEXT;
ALTER TABLE runs ADD COLUMN created_by_name TEXT;
ALTER TABLE runs ADD COLUMN labels TEXT;
ALTER TABLE runs ADD COLUMN has_failed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN created_by TEXT;
ALTER TABLE jobs ADD COLUMN created_by_name TEXT;
ALTER TABLE jobs ADD COLUMN labels TEXT;
ALTER TABLE jobs ADD COLUMN command BLOB;
ALTER TABLE jobs ADD COLUMN state TEXT;
UPDATE jobs SET state = json_extract(record, '$.state');
UPDATE runs SET has_failed = 1 WHERE id IN (SELECT run_id FROM jobs WHERE state IN ('failed', 'lost'));

-- The indexes are partial, as each entry is billed as a written row.
CREATE INDEX runs_by_creator ON runs (created_by) WHERE created_by IS NOT NULL;
CREATE INDEX runs_by_creator_name ON runs (created_by_name) WHERE created_by_name IS NOT NULL;
CREATE INDEX failed_runs ON runs (has_failed) WHERE has_failed = 1;
CREATE INDEX jobs_by_creator ON jobs (created_by) WHERE created_by IS NOT NULL;
CREATE INDEX jobs_by_creator_name ON jobs (created_by_name) WHERE created_by_name IS NOT NULL;
CREATE INDEX ended_jobs_by_state ON jobs (state) WHERE expires_at IS NOT NULL;
CREATE INDEX jobs_by_command_key ON jobs (substr(command, 1, 4)) WHERE command IS NOT NULL;

-- `label` is `KEY=VALUE`. `run` and `job` are numbers.
CREATE TABLE run_labels (label TEXT NOT NULL, run INTEGER NOT NULL, PRIMARY KEY (label, run)) WITHOUT ROWID;
CREATE TABLE job_labels (label TEXT NOT NULL, job INTEGER NOT NULL, PRIMARY KEY (label, job)) WITHOUT ROWID;

-- For finding a part of an id. A rowid of `job_search` is the job's number. One of `run_search` is the run's number
-- times 2^32, plus the number of one of its jobs, or plus nothing for the run's own id.
CREATE VIRTUAL TABLE job_search USING fts5(id, run_id, tokenize = 'trigram', content = '', contentless_delete = 1);
CREATE VIRTUAL TABLE run_search USING fts5(id, tokenize = 'trigram', content = '', contentless_delete = 1);

ALTER TABLE events ADD COLUMN actor_name TEXT;
CREATE INDEX events_by_run ON events (run_id) WHERE run_id IS NOT NULL;

-- `endpoint` is the sealed URL and signing key. `progress` is a record of how far delivery has got.
CREATE TABLE webhooks (
  id TEXT PRIMARY KEY,
  endpoint BLOB NOT NULL,
  events TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  created_by TEXT NOT NULL,
  progress TEXT NOT NULL
) WITHOUT ROWID;

-- What the metrics count. `labels` is a JSON list of values. `bucket` is a histogram's upper bound in ms, or 0.
CREATE TABLE counters (
  name TEXT NOT NULL,
  labels TEXT NOT NULL,
  bucket INTEGER NOT NULL,
  count INTEGER NOT NULL,
  total_ms INTEGER NOT NULL,
  updated_at INTEGER NOT NULL,
  PRIMARY KEY (name, labels, bucket)
) WITHOUT ROWID;

-- `parent` is the trust or the token that a token from a sign-in stands for, or `admin`.
ALTER TABLE tokens ADD COLUMN max_runs INTEGER;
ALTER TABLE tokens ADD COLUMN max_priority INTEGER;
ALTER TABLE tokens ADD COLUMN parent TEXT;
ALTER TABLE tokens ADD COLUMN parent_name TEXT;

CREATE TABLE trusts (
  id TEXT PRIMARY KEY,
  expires_at INTEGER,
  record TEXT NOT NULL
) WITHOUT ROWID;

-- `maker` is the hash of the token that made the code, or NULL for the admin.
CREATE TABLE sign_in_codes (
  hash BLOB PRIMARY KEY,
  maker BLOB,
  expires_at INTEGER NOT NULL
) WITHOUT ROWID;

-- One row while the pool is being drained.
CREATE TABLE drain (
  since INTEGER NOT NULL,
  actor TEXT NOT NULL,
  actor_name TEXT NOT NULL
);

ALTER TABLE connections ADD COLUMN version INTEGER NOT NULL DEFAULT 1;
