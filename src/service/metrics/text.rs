//! Metrics as plain values, and Prometheus's text for them.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

pub type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
pub enum Sample {
    Gauge(f64),
    Counter(f64),
    /// Each bucket has its upper bound, and the count of that bucket alone.
    Histogram {
        sum: f64,
        count: u64,
        buckets: Vec<(f64, u64)>,
    },
}

#[derive(Debug)]
struct Family {
    name: &'static str,
    help: &'static str,
    series: Vec<(Labels, Sample)>,
}

/// The library's own counters live in memory, so it is given the stored values as a collector.
#[derive(Debug, Default)]
pub struct Snapshot(Vec<Family>);

impl Snapshot {
    /// `name` has neither the prefix `edgepool_` nor a counter's `_total`.
    pub fn add(&mut self, name: &'static str, help: &'static str, series: impl IntoIterator<Item = (Labels, Sample)>) {
        self.0.push(Family { name, help, series: series.into_iter().collect() });
    }

    pub fn add_gauge(&mut self, name: &'static str, help: &'static str, value: impl Into<Option<f64>>) {
        self.add(name, help, value.into().map(|value| (Labels::new(), Sample::Gauge(value))));
    }

    pub fn into_text(self) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("edgepool"), String::new());
        registry.register_collector(Box::new(self));
        // Writing to a string cannot fail.
        prometheus_text::encode(&mut text, &registry).ok();
        text
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { name, help, series } in &self.0 {
            let kind = match series.first() {
                Some((_, Sample::Gauge(_))) => MetricType::Gauge,
                Some((_, Sample::Counter(_))) => MetricType::Counter,
                Some((_, Sample::Histogram { .. })) => MetricType::Histogram,
                None => continue,
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, sample) in series {
                let mut line = family.encode_family(labels)?;
                match sample {
                    Sample::Gauge(value) => line.encode_gauge(value)?,
                    Sample::Counter(value) => line.encode_counter::<NoLabelSet, _, f64>(value, None)?,
                    Sample::Histogram { sum, count, buckets } => {
                        line.encode_histogram::<NoLabelSet>(*sum, *count, buckets, None)?;
                    }
                }
            }
        }
        Ok(())
    }
}
