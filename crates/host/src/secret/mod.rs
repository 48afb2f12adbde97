//! Secrets at rest and in memory.

mod keyring;

use std::fmt;

use indexmap::IndexMap;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};
use sha2::{Digest, Sha256};

pub use keyring::{Keyring, KeyringError, Sealed, Unopenable};

/// A bearer token as it is stored and compared. The time taken to compare digests reveals nothing about the token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TokenHash(pub [u8; 32]);

impl TokenHash {
    pub fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }
}

/// A connection's secrets by key, in the order given. It cannot be serialised or printed by accident.
#[derive(Clone, Default)]
pub struct Secrets(IndexMap<String, SecretString>);

impl Secrets {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(ExposeSecret::expose_secret)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn exposed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.expose_secret()))
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.0.insert(key.to_owned(), value.into());
        self
    }

    pub fn without(mut self, key: &str) -> Self {
        self.0.shift_remove(key);
        self
    }

    /// These secrets, with `newer` added over them.
    pub fn merged(mut self, newer: Self) -> Self {
        self.0.extend(newer.0);
        self
    }
}

impl FromIterator<(String, String)> for Secrets {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key, value.into())).collect())
    }
}

impl<'de> Deserialize<'de> for Secrets {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        Ok(IndexMap::<String, String>::deserialize(reader)?.into_iter().collect())
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_set().entries(self.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_shows_keys_only_in_the_order_given() {
        let secrets: Secrets = serde_json::from_str(r#"{"z":"hunter2","a":"swordfish"}"#).unwrap();
        assert_eq!(format!("{secrets:?}"), r#"{"z", "a"}"#);
    }
}
