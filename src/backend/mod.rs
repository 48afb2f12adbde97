//! The kinds of pool.

pub mod kubernetes;
