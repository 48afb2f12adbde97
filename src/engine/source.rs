//! Checks a request's source against its pool and its run.

use std::rc::Rc;

use domain::input::Invalid;
use domain::lifecycle::Run;
use domain::lifecycle::source::Source;

use crate::config::PoolConfig;

/// A run that goes on has one source for life. One that is new or released takes the request's.
pub fn of_run(asked: Option<&Source>, run: Option<&Run>) -> Result<Option<Rc<Source>>, Invalid> {
    let Some(run) = run.filter(|run| run.is_in_use()) else {
        // A lost run's next pod gets the same checkout, unless the request names another.
        let earlier = run.filter(|run| !run.is_released).and_then(Run::source);
        return Ok(asked.cloned().map(Rc::new).or(earlier.cloned()));
    };
    if asked.is_some() && asked != run.source().map(Rc::as_ref) {
        return Err(Invalid::at("source", "is not the one that the run started with; release it, or use a new run"));
    }
    Ok(run.source().cloned())
}

pub fn check_listed(source: &Source, config: &PoolConfig) -> Result<(), Invalid> {
    let keys: Vec<_> = config.cluster().iter().flat_map(|it| &it.repos).map(|repo| repo.key.as_str()).collect();
    if keys.contains(&source.repo.as_str()) {
        return Ok(());
    }
    let listed = if keys.is_empty() { "it lists none".to_owned() } else { keys.join(", ") };
    Err(Invalid::at("source.repo", format!("must be a key of the connection's repos: {listed}")))
}
