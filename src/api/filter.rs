//! The query parameters that filter the lists of runs and jobs.

use domain::input::Invalid;
use domain::lifecycle::Phase;

use super::call::Query;
use crate::service::{Filter, OutcomeFilter, RunFilter};

const MAX_LABELS: usize = 10;
/// No id is longer.
const MAX_TEXT_CHARS: usize = 256;

pub fn read(query: &Query) -> Result<Filter, Invalid> {
    let labels: Vec<_> = query.all("label").map(str::to_owned).collect();
    if labels.len() > MAX_LABELS || labels.iter().any(|label| !label.contains('=')) {
        return Err(Invalid::at("label", format!("must read KEY=VALUE, and may be given up to {MAX_LABELS} times")));
    }
    let text = query.text("q").map(str::trim).filter(|text| !text.is_empty());
    if text.is_some_and(|text| text.chars().count() > MAX_TEXT_CHARS || text.chars().any(char::is_control)) {
        return Err(Invalid::at("q", format!("must be at most {MAX_TEXT_CHARS} characters, on one line")));
    }
    let creator = query.text("createdBy").map(|creator| creator.trim().to_owned());
    Ok(Filter { run: query.id("runId")?, labels, creator, text: text.map(str::to_owned) })
}

pub fn read_for_runs(query: &Query) -> Result<RunFilter, Invalid> {
    Ok(RunFilter {
        phases: query.some_of("phase", &Phase::ALL, Phase::as_str)?,
        outcome: query.one_of("outcome", &OutcomeFilter::ALL, OutcomeFilter::as_str)?,
        reasons: query.list("reason").map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect(),
    })
}
