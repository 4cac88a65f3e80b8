//! What is measured, and the values of one cluster.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// The only unit of which more is better.
const RATE: &str = "a second";

#[derive(Clone, Copy)]
pub struct Figure {
    /// Its name in a saved file.
    key: &'static str,
    pub label: &'static str,
    unit: &'static str,
}

macro_rules! figures {
    ($($name:ident $label:literal $unit:tt;)*) => {
        impl Figure {
            $(pub const $name: Self = Self { key: stringify!($name), label: $label, unit: $unit };)*
            const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

figures! {
    API_READY "From start to /readyz" "ms";
    FIRST_POD "From start to the first pod" "ms";
    IDLE_MEMORY "Memory of an idle cluster" "MiB";
    IDLE_CPU "CPU of an idle cluster" "millicores";
    POD_START "Starting a pod" "ms";
    START_MANY "Starting 50 pods" "ms";
    RUNNING_POD "Memory for a running pod" "KiB";
    PLACE "Placing 5,000 pods" "ms";
    PLACE_CPU "CPU to place them" "ms";
    PLACE_MEMORY "Memory with 5,000 pods" "MiB";
    CREATE "CPU to create a pod" "µs";
    APPLY "CPU to apply a new pod" "µs";
    PATCH "CPU to patch a status" "µs";
    GET "CPU to get a pod" "µs";
    LIST "CPU to list 4,000 pods" "ms";
    WATCH_EVENT "CPU for a watch event" "µs";
    STORED_POD "Memory for a stored pod" "KiB";
    GETS "Gets" RATE;
    GET_MEDIAN "Latency of those gets, median" "ms";
    GET_P99 "Latency of those gets, 99th percentile" "ms";
    PATCHES "Patches" RATE;
    PATCH_MEDIAN "Latency of those patches, median" "ms";
    PATCH_P99 "Latency of those patches, 99th percentile" "ms";
}

impl Figure {
    pub fn show(self, value: f64) -> String {
        match self.unit {
            "ms" if value >= 1000.0 => format!("{} s", number(value / 1000.0)),
            unit => format!("{} {unit}", number(value)),
        }
    }

    /// How many times better `own` is. Memory that has shrunk during a suite allows no comparison.
    pub fn ratio(self, own: f64, other: f64) -> Option<f64> {
        (own > 0.0 && other > 0.0).then(|| if self.unit == RATE { own / other } else { other / own })
    }
}

/// With commas between thousands, and a fraction only while it is small.
pub fn number(value: f64) -> String {
    let whole = value.round() as i64;
    match whole {
        1000.. => format!("{},{:03}", whole / 1000, whole % 1000),
        10.. => whole.to_string(),
        _ => format!("{value:.1}"),
    }
}

#[derive(Serialize, Deserialize)]
pub struct Figures {
    pub name: String,
    values: BTreeMap<String, f64>,
}

impl Figures {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), values: BTreeMap::new() }
    }

    pub fn load(file: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(file)?)?);
        read().with_context(|| format!("cannot read figures from {}", file.display()))
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        fs::write(file, serde_json::to_string_pretty(self)? + "\n")
            .with_context(|| format!("cannot write {}", file.display()))
    }

    pub fn get(&self, figure: Figure) -> Option<f64> {
        self.values.get(figure.key).copied()
    }

    /// Shows what is under way, and then its result.
    pub async fn measure(&mut self, figure: Figure, work: impl Future<Output = Result<f64>>) -> Result<()> {
        eprint!("  {:44}", figure.label);
        let value = work.await.inspect_err(|_| eprintln!())?;
        eprintln!("{}", figure.show(value));
        self.values.insert(figure.key.into(), value);
        Ok(())
    }

    pub fn record(&mut self, figure: Figure, value: f64) {
        eprintln!("  {:44}{}", figure.label, figure.show(value));
        self.values.insert(figure.key.into(), value);
    }
}

/// In Markdown, with a row for each figure of the first cluster.
pub fn table(columns: &[Figures]) -> String {
    let mut head = vec![String::new()];
    head.extend(columns.iter().map(|column| column.name.clone()).chain(columns.get(1).map(|_| "Ratio".into())));
    let mut lines = vec![format!("| {} |", head.join(" | ")), "|---".repeat(head.len()) + "|"];
    for &figure in Figure::ALL {
        let Some(own) = columns[0].get(figure) else { continue };
        let mut cells = vec![figure.label.into(), figure.show(own)];
        if let Some(other) = columns.get(1).map(|column| column.get(figure)) {
            let ratio = other.and_then(|other| figure.ratio(own, other)).map(number);
            cells.extend([other.map(|other| figure.show(other)), ratio].map(Option::unwrap_or_default));
        }
        lines.push(format!("| {} |", cells.join(" | ")));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_says_how_many_times_better_the_first_cluster_is() {
        let (mut own, mut other) = (Figures::new("A"), Figures::new("B"));
        [(Figure::PLACE, 500.0), (Figure::GETS, 30_050.0), (Figure::GET, 9.25), (Figure::STORED_POD, 4.0)]
            .into_iter()
            .for_each(|(figure, value)| own.record(figure, value));
        [(Figure::PLACE, 20_000.0), (Figure::GETS, 1000.0), (Figure::LIST, 1.0), (Figure::STORED_POD, -1.0)]
            .into_iter()
            .for_each(|(figure, value)| other.record(figure, value));
        let expected = "|  | A | B | Ratio |\n|---|---|---|---|\n\
            | Placing 5,000 pods | 500 ms | 20 s | 40 |\n\
            | CPU to get a pod | 9.2 µs |  |  |\n\
            | Memory for a stored pod | 4.0 KiB | -1.0 KiB |  |\n\
            | Gets | 30,050 a second | 1,000 a second | 30 |";
        assert_eq!(table(&[own, other]), expected);
    }
}
