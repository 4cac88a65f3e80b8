//! The text of one scrape. It is put together each time, so what no longer exists is no longer reported.

use std::fmt::{self, Debug};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeLabelSet, EncodeMetric, prometheus_text},
    metrics::{TypedMetric, gauge::ConstGauge},
    registry::{Metric, Registry},
};

/// The name of a counter is given without its `_total`.
#[derive(Default)]
pub struct Report(Registry);

pub trait Labels: EncodeLabelSet + Debug + Send + Sync + 'static {}
impl<T: EncodeLabelSet + Debug + Send + Sync + 'static> Labels for T {}

impl Report {
    pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    /// A metric without labels, or a family.
    pub fn add(&mut self, name: &str, help: &str, metric: impl Metric) {
        self.0.register(name, help, metric);
    }

    pub fn rows<L: Labels, M: Metric + TypedMetric>(
        &mut self,
        name: &str,
        help: &'static str,
        rows: impl Iterator<Item = (L, M)>,
    ) {
        self.0.register_collector(Box::new(Rows { name: name.into(), help, rows: rows.collect() }));
    }

    pub fn gauges<L: Labels>(&mut self, name: &str, help: &'static str, rows: impl Iterator<Item = (L, f64)>) {
        self.rows(name, help, rows.map(|(labels, value)| (labels, ConstGauge::new(value))));
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.0).expect("writing to memory cannot fail");
        text
    }
}

#[derive(Debug)]
struct Rows<L, M> {
    name: String,
    help: &'static str,
    rows: Vec<(L, M)>,
}

impl<L: Labels, M: Metric + TypedMetric> Collector for Rows<L, M> {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut family = encoder.encode_descriptor(&self.name, self.help, None, M::TYPE)?;
        self.rows.iter().try_for_each(|(labels, metric)| EncodeMetric::encode(metric, family.encode_family(labels)?))
    }
}
