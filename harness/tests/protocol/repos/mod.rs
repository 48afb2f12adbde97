//! The working directory, and the repository cache with real git. A folder stands for a node, and two processes for a pod.

mod checkouts;
mod credentials;
mod mirrors;
mod node;
mod workdir;
