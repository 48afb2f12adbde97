//! edgepool's rules, without I/O: ids, time, input errors, the lifecycles, their events and the scheduler.
//!
//! Time and randomness come in as arguments.

// A panic hangs every other request in flight in the isolate.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::unreachable)]
#![deny(clippy::indexing_slicing, clippy::string_slice)]

pub mod admission;
pub mod backoff;
pub mod convert;
pub mod event;
pub mod exec_spec;
pub mod ids;
pub mod input;
pub mod job_spec;
pub mod labels;
pub mod lifecycle;
pub mod spelling;
pub mod text;
pub mod time;
pub mod token;
pub mod trust;
pub mod variables;
