//! The kinds of pool.

pub mod kubernetes;
mod test_result;

pub use test_result::{Check, TestResult, TestWarning};
