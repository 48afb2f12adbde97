//! The nodes on which the workspace's pods last found their mirrors.

use domain::time::Timestamp;
use host::Statement;

use super::{Columns, Store, StoreError};

/// Each adds a term to a new pod's spec. Nodes that have left the cluster drop out as others are seen.
const MAX_NODES: usize = 32;

impl Store {
    pub fn mirror_nodes(&self) -> Result<Vec<String>, StoreError> {
        self.all(&sql!("SELECT name FROM mirror_nodes"), Columns::text)
    }
}

pub fn remember(node: &str, now: Timestamp) -> [Statement; 2] {
    let forget =
        "DELETE FROM mirror_nodes WHERE name NOT IN (SELECT name FROM mirror_nodes ORDER BY seen_at DESC LIMIT ?)";
    [sql!("REPLACE INTO mirror_nodes VALUES (?, ?)", node, now), sql!(forget, MAX_NODES)]
}
