//! What the workspace's administrator does to its connection, its credentials and `SECRETS_KEY`.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::faults::Backend;
use super::history::{History, IDLE_TIMEOUT, LIFETIME, QUEUE_TIMEOUT, RETENTION, START_TIMEOUT};
use super::transcript::{Release, SECRET_MARK};
use super::volumes::MAX_PAUSED;
use crate::cluster::{Cluster, NAMESPACE, OTHER_URL, URL};
use crate::machine::secs;

/// It is reached at `OTHER_URL`, which never dies.
pub const OTHER_NAMESPACE: &str = "elsewhere";

#[derive(Default)]
pub struct Connection {
    /// The current one's namespace, or `None` without a connection. A manifest pool counts as `NAMESPACE`.
    pub namespace: Option<&'static str>,
    /// How many were registered.
    pub count: u32,
    pub warm_pods: usize,
    pub max_runs: usize,
    pub highest_max_runs: usize,
    /// The latest token that edgepool was given for each namespace.
    pub tokens: BTreeMap<&'static str, String>,
    pub was_workspace_deleted: bool,
}

impl History<'_> {
    pub fn administer(&mut self) {
        match self.rng.u8(..10) {
            0 if self.mix.has_restarts => self.rotate_key(),
            0..4 => self.register(self.connection.namespace.unwrap_or(NAMESPACE)),
            4..7 if self.mix.backend != Backend::ManifestPool => {
                let namespace = self.pick(&[NAMESPACE, OTHER_NAMESPACE]);
                self.register(namespace);
            }
            4..9 => self.remove("/runner-pool/connection"),
            _ => {
                self.transcript.jobs.values_mut().for_each(|record| record.is_erased = true);
                self.connection.was_workspace_deleted = true;
                self.remove("");
                let pause = self.pick(&[0, 1, 20]);
                self.pass(secs(pause));
                self.ask_until_answered("PUT", "", &Value::Null);
                self.set_up_team();
            }
        }
        if self.connection.namespace.is_none() && self.rng.bool() {
            self.register(NAMESPACE);
        }
    }

    pub fn register(&mut self, namespace: &'static str) {
        self.register_with_retention(namespace, RETENTION);
    }

    /// Gives edgepool new credentials with a new config, then revokes the namespace's older ones.
    pub fn register_with_retention(&mut self, namespace: &'static str, retention: u64) {
        let max_runs = self.pick(&[1, 2, 3, 4, 6]) * (self.mix.burst / 6).max(1);
        let warm_pods = if self.mix.has_warm_pool { self.rng.usize(..=max_runs.min(2)) } else { 0 };
        let mut config = json!({
            "maxRuns": max_runs, "maxQueuedRuns": self.rng.usize(2..8) + self.mix.burst, "retentionSeconds": retention,
            "queueTimeoutSeconds": QUEUE_TIMEOUT, "startTimeoutSeconds": START_TIMEOUT,
            "idleTimeoutSeconds": IDLE_TIMEOUT, "maxLifetimeSeconds": LIFETIME,
        });
        if self.mix.backend != Backend::ManifestPool {
            config["apiServerUrl"] = if namespace == NAMESPACE { URL } else { OTHER_URL }.into();
            (config["namespace"], config["imageUi"]) = (namespace.into(), "ui:1".into());
            config["image"] = self.pick(&["runner:1", "runner:1", "runner:2"]).into();
        }
        if self.mix.has_volumes && (self.connection.count == 0 || self.rng.u8(..4) > 0) {
            config["storage"] =
                json!({"size": "1Gi", "maxPausedRuns": self.pick(&[1, 100]), "maxPausedSeconds": MAX_PAUSED});
        }
        if warm_pods > 0 {
            config["warmPool"] = json!([{"size": warm_pods}]);
        }
        let (token, secrets) = self.issue_credentials(namespace);
        let registration = match self.mix.backend {
            Backend::Kubernetes => Cluster::registration(&config, &token),
            Backend::Eks => Cluster::eks_registration(&config, &secrets),
            Backend::ManifestPool => Cluster::pool_registration(&config),
        };
        self.ask_until_answered("POST", "/runner-pool/connection", &registration).expect(201);
        let connection = &mut self.connection;
        (connection.namespace, connection.max_runs, connection.warm_pods) = (Some(namespace), max_runs, warm_pods);
        connection.highest_max_runs = connection.highest_max_runs.max(max_runs);
        connection.count += 1;
        self.revoke_older_credentials(namespace, token);
    }

    pub fn rotate_credentials(&mut self) {
        let Some(namespace) = self.connection.namespace else { return };
        let (token, secrets) = self.issue_credentials(namespace);
        self.ask_until_answered("PUT", "/runner-pool/connection/secrets", &json!({"secrets": secrets})).expect(200);
        self.revoke_older_credentials(namespace, token);
    }

    /// Returns what the cluster knows them as, and the connection's secrets.
    fn issue_credentials(&mut self, namespace: &str) -> (String, Value) {
        let (secret, key_id) = (format!("{SECRET_MARK}token-{}", self.requests), format!("AKIA{}", self.requests));
        let mut aws_keys = json!({"awsAccessKeyId": key_id, "awsSecretAccessKey": secret});
        let (token, secrets) = match self.mix.backend {
            Backend::Kubernetes => (secret.clone(), json!({"apiToken": secret})),
            Backend::Eks if self.rng.bool() => (key_id, aws_keys),
            Backend::Eks => {
                aws_keys["awsSessionToken"] = secret.clone().into();
                (format!("{key_id}+{secret}"), aws_keys)
            }
            Backend::ManifestPool => (secret.clone(), json!({"ID": "client-of-the-pool", "KEY": secret})),
        };
        self.cluster.state().tokens.insert(token.clone(), namespace.to_owned());
        (token, secrets)
    }

    fn revoke_older_credentials(&mut self, namespace: &'static str, token: String) {
        self.cluster.state().tokens.retain(|other, home| home != namespace || *other == token);
        self.connection.tokens.insert(namespace, token);
    }

    /// As docs/operating.md says: put a new key first, and drop the old one once the stats show that nothing needs it.
    fn rotate_key(&mut self) {
        let key = self.new_key();
        self.set_keys(format!("{key},{}", self.keys));
        if self.ask_until_answered("GET", "/stats", &Value::Null)["secretsKey"]["sealedWithOtherKeys"] == 0 {
            self.set_keys(key);
        }
    }

    /// Replaces `SECRETS_KEY` outright, and sets the secrets again as the API advises.
    pub fn lose_key(&mut self) {
        if self.connection.namespace.is_none() {
            return;
        }
        let (lost, key) = (self.keys.clone(), self.new_key());
        self.set_keys(key);
        self.rotate_credentials();
        // Only the old key opens the credentials of another namespace.
        if self.connection.tokens.len() > 1 || self.rng.bool() {
            self.set_keys(format!("{},{lost}", self.keys));
            self.ask_until_answered("GET", "/stats", &Value::Null);
        }
    }

    fn new_key(&mut self) -> String {
        BASE64_STANDARD.encode(self.rng.u128(..).to_le_bytes().repeat(2))
    }

    fn set_keys(&mut self, keys: String) {
        self.note(|| format!("SECRETS_KEY is {keys}"));
        self.machine.set_variable("SECRETS_KEY", &keys);
        self.keys = keys;
    }

    /// Deletes the connection or the workspace, which releases every run.
    pub fn remove(&mut self, target: &str) {
        self.transcript.expect_release(self.machine.now(), |_| true);
        let reply = self.ask_until_answered("DELETE", target, &Value::Null);
        let abandoned = reply["abandonedPods"].as_array().into_iter().flatten();
        self.force_abandoned.extend(abandoned.map(|entry| entry["pod"].as_str().unwrap().to_owned()));
        let runs: BTreeSet<_> = self.transcript.jobs.values().map(|record| record.run.clone()).collect();
        let (number, at) = (self.requests, self.machine.now());
        self.transcript.releases.extend(runs.into_iter().map(|run| Release { run, number, at }));
        (self.connection.namespace, self.connection.warm_pods) = (None, 0);
    }
}
