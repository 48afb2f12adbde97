//! Seals again what an older key of `SECRETS_KEY` sealed, so that the older key can be dropped.

use crate::store::vault::Vault;
use crate::store::{Store, StoreError, details, jobs, variables, webhooks};

/// Every retained job may have a command, so those are done a batch at a time.
const COMMANDS_AT_ONCE: usize = 200;

/// All but connections, which are resealed as they are loaded, and commands.
pub fn all_but_commands(store: &Store, vault: &Vault) -> Result<(), StoreError> {
    for job in store.specs_under_other_keys(&vault.key_id())? {
        if let Some(Ok(spec)) = store.spec(&job)?.map(|sealed| vault.open_spec(&job, &sealed)) {
            store.commit(vec![jobs::reseal_spec(&job, &vault.seal_spec(spec))], &[])?;
        }
    }
    for run in store.variables_under_other_keys(&vault.key_id())? {
        if let Some(Ok(opened)) = store.variables(&run)?.map(|sealed| vault.open_variables(&run, &sealed)) {
            store.commit(vec![variables::save(&run, &vault.seal_variables(&run, opened))], &[])?;
        }
    }
    for mut webhook in store.webhooks()?.into_iter().filter(|it| !it.endpoint.0.starts_with(&vault.key_id())) {
        if let Ok(endpoint) = vault.open_endpoint(&webhook.id, &webhook.endpoint) {
            webhook.endpoint = vault.seal_endpoint(&webhook.id, endpoint);
            store.commit(vec![webhooks::save(&webhook)], &[])?;
        }
    }
    Ok(())
}

/// Returns whether more may be left. A command that its own key cannot open is damaged, and is dropped.
pub fn some_commands(store: &Store, vault: &Vault) -> Result<bool, StoreError> {
    let mut has_more = false;
    for key in vault.older_key_ids() {
        let batch = store.commands_under_key(&key, COMMANDS_AT_ONCE)?;
        has_more |= batch.len() == COMMANDS_AT_ONCE;
        let writes = batch.iter().map(|(job, sealed)| {
            let resealed = vault.open_command(job, sealed).map(|command| vault.seal_command(job, command));
            details::replace_command(job, resealed.ok().as_ref())
        });
        store.commit(writes.collect(), &[])?;
    }
    Ok(has_more)
}

/// How many values are not sealed with the current key. Commands whose key is lost are left out: they only expire.
pub fn count_left(store: &Store, vault: &Vault) -> Result<usize, StoreError> {
    let key = vault.key_id();
    let connections = store.connections()?.iter().filter(|it| !it.secrets.0.starts_with(&key)).count();
    let webhooks = store.webhooks()?.iter().filter(|it| !it.endpoint.0.starts_with(&key)).count();
    let commands = vault.older_key_ids().map(|key| store.count_commands_under_key(&key)).sum::<Result<usize, _>>()?;
    let (specs, variables) = (store.specs_under_other_keys(&key)?, store.variables_under_other_keys(&key)?);
    Ok(connections + webhooks + commands + specs.len() + variables.len())
}
