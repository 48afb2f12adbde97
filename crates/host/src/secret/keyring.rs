//! Sealing with AES-256-GCM under the keys of `SECRETS_KEY`.
//!
//! A sealed value is the key's id (4 bytes), a nonce (12 bytes), then the ciphertext with its tag.

use aes_gcm::aead::{Aead, Payload};
use aes_gcm::{Aes256Gcm, KeyInit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use sha2::{Digest, Sha256};

type KeyId = [u8; 4];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyringError {
    #[error("SECRETS_KEY is not set")]
    Unset,
    #[error("key number {0} of SECRETS_KEY is not the base64 of 32 bytes")]
    Malformed(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unopenable {
    #[error("it was sealed with key {0}, which SECRETS_KEY no longer lists")]
    UnknownKey(String),
    #[error("its sealed value is damaged")]
    Damaged,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sealed(pub Vec<u8>);

#[derive(Clone)]
struct Key {
    id: KeyId,
    cipher: Aes256Gcm,
}

impl Key {
    fn parse(text: &str) -> Option<Self> {
        let standard = text.trim_end_matches('=').replace('-', "+").replace('_', "/");
        let bytes = BASE64_STANDARD_NO_PAD.decode(standard).ok()?;
        let digest = Sha256::new().chain_update("edgepool key id").chain_update(&bytes).finalize();
        Some(Self { id: *digest.first_chunk()?, cipher: Aes256Gcm::new_from_slice(&bytes).ok()? })
    }
}

/// The first key encrypts. Every key is accepted for decrypting.
#[derive(Clone)]
pub struct Keyring {
    current: Key,
    older: Vec<Key>,
}

impl Keyring {
    pub fn parse(list: &str) -> Result<Self, KeyringError> {
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let mut keys = entries.zip(1..).map(|(entry, number)| Key::parse(entry).ok_or(KeyringError::Malformed(number)));
        let current = keys.next().ok_or(KeyringError::Unset)??;
        Ok(Self { current, older: keys.collect::<Result<_, _>>()? })
    }

    /// The bytes that every value sealed with the current key starts with.
    pub fn older_key_ids(&self) -> impl Iterator<Item = KeyId> {
        self.older.iter().map(|key| key.id).filter(|id| *id != self.current.id)
    }

    pub fn current_key_id(&self) -> KeyId {
        self.current.id
    }

    /// `context` names the record, so a value copied to another record fails to decrypt. `nonce` must be random.
    pub fn seal(&self, context: &str, plain: &[u8], nonce: [u8; 12]) -> Sealed {
        let payload = Payload { msg: plain, aad: context.as_bytes() };
        // Encryption fails only past 64 GiB.
        let ciphertext = self.current.cipher.encrypt(&nonce.into(), payload).unwrap_or_default();
        Sealed([self.current.id.as_slice(), &nonce, &ciphertext].concat())
    }

    pub fn open(&self, context: &str, sealed: &Sealed) -> Result<Vec<u8>, Unopenable> {
        let (id, rest) = sealed.0.split_first_chunk::<4>().ok_or(Unopenable::Damaged)?;
        let (nonce, ciphertext) = rest.split_first_chunk::<12>().ok_or(Unopenable::Damaged)?;
        let key = std::iter::once(&self.current).chain(&self.older).find(|key| key.id == *id);
        let key = key.ok_or_else(|| Unopenable::UnknownKey(hex::encode(id)))?;
        let payload = Payload { msg: ciphertext, aad: context.as_bytes() };
        key.cipher.decrypt(&(*nonce).into(), payload).map_err(|_| Unopenable::Damaged)
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    fn keyring(keys: &[u8]) -> Keyring {
        let keys: Vec<_> = keys.iter().map(|byte| BASE64_STANDARD.encode([*byte; 32])).collect();
        Keyring::parse(&keys.join(" ,\r\n")).unwrap()
    }

    #[test]
    fn the_first_key_seals_and_every_listed_key_opens() {
        let sealed = keyring(&[1]).seal("here", b"hunter2", [7; 12]);
        assert_eq!(keyring(&[2, 1]).open("here", &sealed).unwrap(), b"hunter2");
        assert!(matches!(keyring(&[2]).open("here", &sealed), Err(Unopenable::UnknownKey(_))));
        assert!(keyring(&[2]).open("here", &keyring(&[2, 1]).seal("here", b"x", [7; 12])).is_ok());
    }

    #[test]
    fn a_value_opens_only_whole_and_in_its_own_place() {
        let keys = keyring(&[1]);
        let sealed = keys.seal("here", b"hunter2", [7; 12]);
        assert_eq!(keys.open("there", &sealed), Err(Unopenable::Damaged));
        for length in 0..sealed.0.len() {
            assert!(keys.open("here", &Sealed(sealed.0[..length].to_vec())).is_err());
        }
    }

    #[test]
    fn a_keys_id_is_the_one_that_the_command_line_computes() {
        assert_eq!(hex::encode(keyring(&[1, 2]).current_key_id()), "2debd64e");
    }

    #[test]
    fn a_bad_key_is_named_by_its_place() {
        assert_eq!(Keyring::parse(" ").err(), Some(KeyringError::Unset));
        let list = format!("{},{}", BASE64_STANDARD.encode([1; 32]), BASE64_STANDARD.encode([1; 16]));
        assert_eq!(Keyring::parse(&list).err(), Some(KeyringError::Malformed(2)));
    }
}
