//! Reads the container's use of memory and CPU, its memory limit and its out-of-memory kills from cgroup v2 or v1.

use std::fs;
use std::time::Duration;

fn read(file: &str) -> Option<String> {
    fs::read_to_string(format!("/sys/fs/cgroup/{file}")).ok()
}

fn read_memory_file(v2: &str, v1: &str) -> Option<String> {
    read(v2).or_else(|| read(&format!("memory/{v1}")))
}

/// How many of the container's processes the kernel has killed for memory.
pub fn oom_kills() -> u64 {
    read_memory_file("memory.events", "memory.oom_control").and_then(|events| field(&events, "oom_kill")).unwrap_or(0)
}

pub fn limit_in_mib() -> Option<u64> {
    parse_limit_in_mib(&read_memory_file("memory.max", "memory.limit_in_bytes")?)
}

/// In bytes.
pub struct Memory {
    /// Without the cache.
    pub used: u64,
    pub cache: u64,
    /// The limit, or else the node's memory.
    pub total: u64,
}

pub fn memory() -> Option<Memory> {
    let stat = read_memory_file("memory.stat", "memory.stat")?;
    let either = |v2, v1| field(&stat, v2).or_else(|| field(&stat, v1));
    let of_node = || Some(field(&fs::read_to_string("/proc/meminfo").ok()?, "MemTotal:")? << 10);
    let total = limit_in_mib().map(|mib| mib << 20).or_else(of_node)?;
    Some(Memory { used: either("anon", "total_rss")?, cache: either("file", "total_cache")?, total })
}

/// Since the container started.
pub fn cpu_time() -> Option<Duration> {
    let v2 = read("cpu.stat").and_then(|stat| field(&stat, "usage_usec")).map(Duration::from_micros);
    v2.or_else(|| read("cpuacct/cpuacct.usage")?.trim().parse().ok().map(Duration::from_nanos))
}

/// The number on the line that starts with this word.
fn field(lines: &str, name: &str) -> Option<u64> {
    lines.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.split_whitespace().next()?.parse().ok())
}

/// For no limit, v2 says `max` and v1 a number near 2^63.
fn parse_limit_in_mib(bytes: &str) -> Option<u64> {
    bytes.trim().parse::<u64>().ok().filter(|bytes| *bytes < 1 << 60).map(|bytes| bytes >> 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_cgroup_versions() {
        assert_eq!(field("low 0\nmax 31\noom 4\noom_kill 2\noom_group_kill 0\n", "oom_kill"), Some(2));
        assert_eq!(field("oom_kill_disable 0\nunder_oom 0\noom_kill 3\n", "oom_kill"), Some(3));
        assert_eq!(field("MemTotal:       8000 kB\n", "MemTotal:"), Some(8000));
        assert_eq!(parse_limit_in_mib("67108864\n"), Some(64));
        assert_eq!(parse_limit_in_mib("max\n"), None);
        assert_eq!(parse_limit_in_mib("9223372036854771712\n"), None);
    }
}
