//! The kinds of pool.

pub mod kubernetes;
pub mod manifest;
mod test_result;

pub use test_result::{Check, TestResult, TestWarning};
