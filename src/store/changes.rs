//! The writes for one change to a run, a warm pod or a clean-up. Only rows whose record differs are written.

use domain::event::EventKind;
use domain::exec_spec::Notice;
use domain::lifecycle::source::STALE_NOTICE;
use domain::lifecycle::{Attachment, JobState, Owner, Run, Step};
use host::Statement;
use host::secret::Sealed;

use super::records::{v1, v4};
use super::{counters, details, jobs, retention, runs, stats, variables};

/// Whether the two would be stored alike, with their jobs.
pub fn is_same_record(left: &Owner, right: &Owner) -> bool {
    let jobs = |owner: &Owner| owner.run().into_iter().flat_map(Run::jobs).map(v1::Job::from).collect::<Vec<_>>();
    v4::Run::from(left) == v4::Run::from(right) && jobs(left) == jobs(right)
}

/// Also raises the version of the run, and of each job, that has changed. `spec` is that of the job that is new.
pub fn writes(before: Option<&Owner>, after: &mut Owner, step: &mut Step, spec: Option<&Sealed>) -> Vec<Statement> {
    let differs =
        |before: &Owner| before.is_live() != after.is_live() || v4::Run::from(before) != v4::Run::from(&*after);
    let mut has_changed = before.is_none_or(differs);
    let mut writes = Vec::new();
    if let Owner::Run(run) = after {
        let before = before.and_then(Owner::run);
        for job in run.runners.iter_mut().flat_map(|runner| &mut runner.jobs).chain(&mut step.ended_jobs) {
            let earlier = before.and_then(|before| before.job(&job.id));
            // A run's view shows its jobs' states and stops, so a change in either is a new version of the run too.
            has_changed |= earlier.is_none_or(|it| it.state != job.state || it.is_stopping() != job.is_stopping());
            if earlier.is_none_or(|earlier| v1::Job::from(earlier) != v1::Job::from(&*job)) {
                job.version += 1;
                writes.push(if earlier.is_some() { jobs::update(job) } else { jobs::insert(job, spec) });
            }
        }
        run.version += u64::from(has_changed);
        let dropped = before.iter().flat_map(|before| &before.runners).filter(|old| run.runner(old.number).is_none());
        writes.extend(dropped.map(|runner| runs::delete_log(run.number, runner.number)));
        writes.extend(step.events.contains(&EventKind::RunReleased).then(|| variables::delete(&run.id)));
        let has_failed = step.ended_jobs.iter().any(|job| matches!(job.state, JobState::Failed | JobState::Lost));
        writes.extend(has_failed.then(|| details::mark_failed(run.number)));
        writes.extend(before.into_iter().flat_map(|before| counters::count_freed_slots(before, run, step.now)));
        writes.extend(retention::expire_jobs_with(run).filter(|_| has_changed));
    }
    writes.extend(has_changed.then(|| runs::save(before, after)));
    writes.extend(step.events.iter().filter_map(|event| stats::count(step.now, event)));
    writes.extend(step.events.iter().flat_map(|event| counters::count_event(step.now, event)));
    for attachment in step.attachments.drain(..) {
        match attachment {
            Attachment::View { job, text } => writes.extend(jobs::save_view(&job, &text)),
            Attachment::Entry { job, version, list, text } => {
                writes.push(jobs::insert_entry(&job, version, list, &text));
            }
            Attachment::StaleMirror { job, message } => {
                writes.push(jobs::add_notice(&job, &Notice { code: STALE_NOTICE.to_owned(), message }));
            }
            Attachment::LogTail { runner, text } => writes.push(runs::save_log(after.number(), runner, &text)),
            Attachment::StartTime { took, was_warm } => {
                writes.extend(stats::record_start(step.now, took, was_warm));
                writes.push(counters::count_start(step.now, took, was_warm));
            }
        }
    }
    writes
}
