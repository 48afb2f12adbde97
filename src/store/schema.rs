//! Numbered migrations. A database's format is the number of them that it has had.

use host::Statement;

use super::{Columns, Store, StoreError};

/// Only ever append: a released migration has already run on users' data.
pub const WORKSPACE: &[&str] = &[
    include_str!("migrations/0001_workspace.sql"),
    include_str!("migrations/0002_runs.sql"),
    include_str!("migrations/0003_admission.sql"),
    include_str!("migrations/0004_events.sql"),
    include_str!("migrations/0005_output.sql"),
    include_str!("migrations/0006_escaped_ids.sql"),
    include_str!("migrations/0007_teams.sql"),
    include_str!("migrations/0008_volumes.sql"),
];

impl Store {
    /// Zero for an empty database. Writes nothing.
    pub fn format(&self) -> Result<usize, StoreError> {
        if self.first(&sql!("SELECT 1 FROM sqlite_master WHERE name = 'migrations'"), Columns::flag)?.is_none() {
            return Ok(0);
        }
        Ok(self.first(&sql!("SELECT count(*) FROM migrations"), Columns::integer)?.unwrap_or(0))
    }

    /// Applies the missing migrations in one commit. A database of a newer format is left untouched.
    pub fn migrate(&self, migrations: &[&'static str]) -> Result<(), StoreError> {
        let found = self.format()?;
        let missing = migrations.get(found..).ok_or(StoreError::Newer { found, known: migrations.len() })?;
        let mut statements = Vec::new();
        if found == 0 {
            statements.push(sql!("CREATE TABLE migrations (number INTEGER PRIMARY KEY)"));
        }
        for (script, number) in missing.iter().zip(found + 1..) {
            statements.extend(split(script));
            statements.push(sql!("INSERT INTO migrations VALUES (?)", number));
        }
        self.commit(statements, &[])
    }
}

/// This splits at every semicolon, so a migration must not have one in a comment or a string.
fn split(script: &'static str) -> impl Iterator<Item = Statement> {
    script.split(';').map(str::trim).filter(|text| !text.is_empty()).map(|text| sql!(text))
}
