//! Random histories of callers and faults, each followed by time to recover and by a check of every promise.
//!
//! `SEEDS=2000` runs the first 2,000 seeds and `SEEDS=500..900` a range. `SEED=17` replays one and prints its trace.

mod admin;
mod callers;
mod deletes;
mod faults;
mod history;
mod manifest_pool;
mod operating;
mod outcomes;
mod output;
mod promises;
mod queue;
mod reused_ids;
mod stops;
mod tokens;
mod trace;
mod transcript;
mod volumes;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use history::History;

use crate::machine::Machine;

const DEFAULT_SEEDS: u64 = 50;
const MOST_FAILURES: usize = 5;

/// How often each kind of outcome was met, which shows what the histories reach.
type Counts = BTreeMap<String, usize>;

fn count(counts: &mut Counts, name: &str, amount: usize) {
    if amount > 0 {
        *counts.entry(name.to_owned()).or_default() += amount;
    }
}

/// Returns what was broken, if anything, and the trace if it is wanted.
fn simulate(seed: u64, is_traced: bool, counts: &mut Counts) -> (Option<String>, String) {
    let machine = Machine::blank(seed);
    let mut history = History::new(&machine, seed, is_traced);
    let outcome = catch_unwind(AssertUnwindSafe(|| history.play(counts)));
    let broken = outcome.err().map(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(other) => other.downcast_ref::<&str>().copied().unwrap_or("a panic").to_owned(),
    });
    (broken, if is_traced { trace::render(&history) } else { String::new() })
}

/// Returns the first few failures.
fn run_seeds(seeds: impl Iterator<Item = u64>) -> (Vec<String>, Counts) {
    let mut counts = Counts::new();
    let failures = seeds.filter_map(|seed| Some(format!("SEED={seed}: {}", simulate(seed, false, &mut counts).0?)));
    (failures.take(MOST_FAILURES).collect(), counts)
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return 0..DEFAULT_SEEDS };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.trim().parse().expect("SEEDS is a count, or a range such as 500..900");
    number(first)..number(end)
}

#[test]
fn every_history_keeps_the_promises() {
    let mut counts = Counts::new();
    if let Ok(seed) = std::env::var("SEED") {
        let (broken, trace) = simulate(seed.trim().parse().expect("SEED is a number"), true, &mut counts);
        println!("{trace}");
        return assert_eq!(broken, None);
    }
    let (seeds, start) = (seeds(), Instant::now());
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let shares: Vec<_> = std::thread::scope(|scope| {
        let share = |first| seeds.clone().skip(first).step_by(threads);
        let workers: Vec<_> = (0..threads).map(share).map(|share| scope.spawn(|| run_seeds(share))).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).collect()
    });
    let mut failures = Vec::new();
    for (found, share) in shares {
        failures.extend(found);
        for (name, amount) in share {
            count(&mut counts, &name, amount);
        }
    }
    assert!(failures.is_empty(), "replay one with `SEED=n scripts/simulate`\n{}", failures.join("\n"));
    println!("seeds {seeds:?} took {:.1?} on {threads} threads: {counts:#?}", start.elapsed());
    if seeds.end - seeds.start >= 2000 {
        let missed: Vec<_> = outcomes::REASONS
            .iter()
            .chain(&deletes::REASONS)
            .chain(&volumes::REASONS)
            .filter(|reason| !counts.contains_key(**reason))
            .collect();
        assert!(missed.is_empty(), "no history reached {missed:?}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| simulate(seed, true, &mut Counts::new()).1;
    for seed in 0..5 {
        assert_eq!(trace(seed), trace(seed));
    }
    assert_ne!(trace(0), trace(1));
}
