-- From here on, rows of `runs` may hold volumes and sandboxes' deadlines, which an older release would drop.
ALTER TABLE abandoned_pods ADD COLUMN is_claim INTEGER NOT NULL DEFAULT 0;

CREATE TABLE mirror_nodes (name TEXT PRIMARY KEY, seen_at INTEGER NOT NULL) WITHOUT ROWID;
