//! Version 2, of the records that have one. The structs are frozen.

use std::collections::BTreeMap;

use domain::lifecycle::{Owner, Placement, Target};
use serde::{Deserialize, Serialize};

use super::v1;

/// Version 1 with more fields. They have defaults, so this reads both versions.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Run {
    #[serde(default)]
    pub(super) v: u8,
    #[serde(flatten)]
    v1: v1::Run,
    /// The numbers of the runners that were opened without a job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    opened: Vec<u32>,
    /// The names of the pool slots for which a harness keeps a folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    with_folder: Vec<String>,
}

/// A run's `env` and `secretEnv`. It is stored sealed.
#[derive(Serialize, Deserialize)]
pub struct Variables {
    env: BTreeMap<String, String>,
    secret_env: BTreeMap<String, String>,
}

domain::same_fields!(Variables, domain::variables::Variables: env, secret_env);

impl From<&Owner> for Run {
    fn from(owner: &Owner) -> Self {
        let opened = owner.run().into_iter().flat_map(|run| &run.runners).filter(|runner| runner.is_opened);
        let placements = owner.placements().map(|(.., placement)| placement);
        let with_folder = placements.filter(|it| matches!(it.target(), Target::ManifestPool { has_folder: true, .. }));
        Self {
            v: 2,
            v1: owner.into(),
            opened: opened.map(|runner| runner.number).collect(),
            with_folder: with_folder.map(|placement| placement.name().to_owned()).collect(),
        }
    }
}

impl Run {
    pub fn into_owner(self) -> Option<Owner> {
        let set_folder = |placement: &mut Placement| {
            let is_listed = self.with_folder.iter().any(|name| name == placement.name());
            match placement {
                Placement::Queue(place) => {
                    if let Target::ManifestPool { has_folder, .. } = &mut place.target {
                        *has_folder = is_listed;
                    }
                }
                Placement::ManifestPool(slot) => slot.has_folder = is_listed,
                Placement::Pod(_) => {}
            }
        };
        let mut owner = self.v1.into_owner()?;
        match &mut owner {
            Owner::Run(run) => {
                for runner in &mut run.runners {
                    runner.is_opened = self.opened.contains(&runner.number);
                    set_folder(&mut runner.placement);
                }
            }
            Owner::Cleanup(cleanup) => set_folder(&mut cleanup.placement),
            Owner::WarmPod(_) | Owner::ClaimRemoval(_) => {}
        }
        Some(owner)
    }
}
