//! Samples the container's use of CPU, memory and disk. Nothing is sampled until somebody asks.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::available_parallelism;
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::statvfs;
use tokio::sync::OnceCell;
use tokio::time::sleep;

use super::Run;
use crate::error::{Reason, Result};
use crate::lock;
use crate::process::cgroup::{self, Memory};

const INTERVAL: Duration = Duration::from_secs(5);
/// The first caller waits for this, as the use of CPU is measured over a span of time.
const FIRST_INTERVAL: Duration = Duration::from_millis(100);
/// An hour's worth.
const MAX_SAMPLES: usize = 720;

pub struct Sample {
    /// In Unix seconds.
    pub time: i64,
    pub cpus: usize,
    /// 100 when all CPUs are busy.
    pub cpu_percent: f64,
    pub memory: Memory,
    /// In bytes, of the file system that holds the run's folder.
    pub disk_used: u64,
    pub disk_total: u64,
}

type Samples = Mutex<VecDeque<Arc<Sample>>>;

#[derive(Default)]
pub struct Metrics(OnceCell<Arc<Samples>>);

impl Run {
    /// The samples since the first call, oldest first.
    pub async fn samples(&self) -> Result<Vec<Arc<Sample>>> {
        let samples = self.metrics.0.get_or_try_init(async || {
            let unreadable = || Reason::Io.error("cannot measure the container: its cgroup is not in /sys/fs/cgroup");
            start_sampling(self.folder.clone()).await.ok_or_else(unreadable)
        });
        Ok(lock(samples.await?).iter().cloned().collect())
    }
}

/// It stops when the result is dropped.
async fn start_sampling(folder: PathBuf) -> Option<Arc<Samples>> {
    let samples = Arc::new(Mutex::new(VecDeque::from([sample(&folder, FIRST_INTERVAL).await?])));
    let weak = Arc::downgrade(&samples);
    tokio::spawn(async move {
        while let Some((sample, samples)) = sample(&folder, INTERVAL).await.zip(weak.upgrade()) {
            let mut samples = lock(&samples);
            if samples.len() == MAX_SAMPLES {
                samples.pop_front();
            }
            samples.push_back(sample);
        }
    });
    Some(samples)
}

async fn sample(folder: &Path, interval: Duration) -> Option<Arc<Sample>> {
    let (began, cpu_before) = (Instant::now(), cgroup::cpu_time()?);
    sleep(interval).await;
    let (cpus, disk) = (available_parallelism().ok()?.get(), statvfs(folder).ok()?);
    let capacity = began.elapsed() * u32::try_from(cpus).ok()?;
    Some(Arc::new(Sample {
        time: SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs().try_into().ok()?,
        cpus,
        cpu_percent: 100.0 * cgroup::cpu_time()?.saturating_sub(cpu_before).div_duration_f64(capacity).min(1.0),
        memory: cgroup::memory()?,
        disk_used: disk.f_blocks.saturating_sub(disk.f_bfree).saturating_mul(disk.f_frsize),
        disk_total: disk.f_blocks.saturating_mul(disk.f_frsize),
    }))
}
