//! What a node keeps back from its pods, and how little may be left before it evicts one.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use coracle_api::Quantity;

/// The most that a pod gets by default, however large the machine.
const USUAL_POD_PIDS: u64 = 1 << 15;

#[derive(Clone, Debug)]
pub struct ResourcePolicy {
    pub reserved: Vec<Reservation>,
    pub pod_max_pids: Option<u64>,
    pub thresholds: Vec<Threshold>,
    /// The most that a pod gets to end in after a soft threshold.
    pub max_pod_grace: Duration,
    /// How long a condition outlasts its shortage, so that it does not flap.
    pub transition_period: Duration,
}

/// `cpu=500m`, `memory=1Gi`, `ephemeral-storage=5Gi` or `pid=1000`.
#[derive(Clone, Debug)]
pub struct Reservation {
    pub resource: &'static str,
    pub amount: Quantity,
}

/// Something that a machine can run out of, in the order in which shortages are dealt with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Memory,
    /// The file system of volumes.
    NodeBytes,
    NodeInodes,
    /// The file system of images and writable layers.
    ImageBytes,
    ImageInodes,
    Pids,
}

/// `memory.available<100Mi` or `nodefs.available<10%`. A soft one ends in its grace period, as in `<1Gi:90s`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    pub signal: Signal,
    /// Of an amount and a share, the lesser counts.
    amount: Option<Quantity>,
    percent: Option<f64>,
    /// How long a soft threshold must be crossed.
    pub grace: Option<Duration>,
}

impl Default for ResourcePolicy {
    fn default() -> Self {
        // Upstream's shares alone would evict from a large disk that has tens of gigabytes free.
        let hard = |signal, amount, percent| Threshold { signal, amount: Some(amount), percent, grace: None };
        let (gibibyte, inodes) = (Quantity::from_bytes(1 << 30), Quantity::from_units(10_000));
        let thresholds = vec![
            hard(Signal::Memory, Quantity::from_bytes(100 << 20), None),
            hard(Signal::NodeBytes, gibibyte, Some(5.0)),
            hard(Signal::NodeInodes, inodes, Some(5.0)),
            hard(Signal::ImageBytes, gibibyte, Some(5.0)),
            hard(Signal::ImageInodes, inodes, Some(5.0)),
            hard(Signal::Pids, Quantity::from_units(1000), Some(5.0)),
        ];
        let (max_pod_grace, transition_period) = (Duration::from_secs(30), Duration::from_secs(300));
        Self { reserved: Vec::new(), pod_max_pids: None, thresholds, max_pod_grace, transition_period }
    }
}

impl ResourcePolicy {
    /// A hard threshold replaces the hard one of its signal, and a soft one the soft one.
    pub fn set_threshold(&mut self, new: Threshold) {
        self.thresholds.retain(|old| (old.signal, old.grace.is_some()) != (new.signal, new.grace.is_some()));
        self.thresholds.push(new);
    }

    pub(crate) fn reserved(&self, resource: &str) -> Quantity {
        self.reserved.iter().filter(|it| it.resource == resource).map(|it| it.amount).sum()
    }

    /// A pod that forks without end must be stopped by the kernel, since no measurement is quick enough.
    pub(crate) fn pids_of_pod(&self, most_pids: u64) -> u64 {
        self.pod_max_pids.unwrap_or((most_pids / 4).clamp(1, USUAL_POD_PIDS))
    }

    /// Several such pods together must leave some to the machine.
    pub(crate) fn reserved_pids(&self, most_pids: u64) -> u64 {
        let is_given = self.reserved.iter().any(|it| it.resource == "pid");
        if is_given { self.reserved("pid").value().unsigned_abs() } else { most_pids / 8 }
    }

    /// The resource of which pods would get nothing, and be evicted as soon as they start.
    pub(crate) fn exhausted(&self, capacity: &BTreeMap<String, Quantity>, most_pids: u64) -> Option<&'static str> {
        let left = self.allocatable(capacity);
        let is_exhausted = |resource: &&str| match *resource {
            "pid" => self.reserved(resource).value().unsigned_abs() >= most_pids,
            _ => left.get(*resource).is_some_and(|left| left.is_zero()),
        };
        self.reserved.iter().map(|it| it.resource).find(is_exhausted)
    }

    /// What is left for the requests of pods.
    pub(crate) fn allocatable(&self, capacity: &BTreeMap<String, Quantity>) -> BTreeMap<String, Quantity> {
        let margin = |signal, whole: Quantity| {
            let hard = self.thresholds.iter().find(|it| it.signal == signal && it.grace.is_none());
            let level = hard.map_or(0, |it| it.level(whole.value().unsigned_abs()));
            Quantity::from_bytes(level.try_into().unwrap_or(i64::MAX))
        };
        let huge_pages = capacity.iter().filter(|(name, _)| name.starts_with("hugepages-")).map(|(_, size)| *size);
        let huge_pages: Quantity = huge_pages.sum();
        let left = |(name, &whole): (&String, &Quantity)| {
            let kept = match name.as_str() {
                "memory" => self.reserved(name) + margin(Signal::Memory, whole) + huge_pages,
                "ephemeral-storage" => self.reserved(name) + margin(Signal::NodeBytes, whole),
                "cpu" => self.reserved(name),
                _ => Quantity::ZERO,
            };
            (name.clone(), Quantity::from_nanos((whole.nanos() - kept.nanos()).max(0), whole.format()))
        };
        capacity.iter().map(left).collect()
    }
}

fn amount(text: &str) -> Result<Quantity, String> {
    let parsed = text.parse().ok().filter(|amount: &Quantity| !amount.is_negative());
    parsed.ok_or_else(|| format!("{text:?} is not an amount such as 500Mi"))
}

impl FromStr for Reservation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pid"];
        let (name, value) = text.split_once('=').ok_or("expected a resource and an amount, such as memory=1Gi")?;
        let resource = RESOURCES.into_iter().find(|known| *known == name);
        let resource = resource.ok_or_else(|| format!("{name:?} is none of {}", RESOURCES.join(", ")))?;
        Ok(Self { resource, amount: amount(value)? })
    }
}

impl Signal {
    const ALL: [Self; 6] =
        [Self::Memory, Self::NodeBytes, Self::NodeInodes, Self::ImageBytes, Self::ImageInodes, Self::Pids];

    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory.available",
            Self::NodeBytes => "nodefs.available",
            Self::NodeInodes => "nodefs.inodesFree",
            Self::ImageBytes => "imagefs.available",
            Self::ImageInodes => "imagefs.inodesFree",
            Self::Pids => "pid.available",
        }
    }

    pub(crate) fn resource(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::NodeBytes | Self::ImageBytes => "ephemeral-storage",
            Self::NodeInodes | Self::ImageInodes => "inodes",
            Self::Pids => "pids",
        }
    }

    pub(crate) fn concerns_disk(self) -> bool {
        !matches!(self, Self::Memory | Self::Pids)
    }

    pub(crate) fn counts_bytes(self) -> bool {
        matches!(self, Self::Memory | Self::NodeBytes | Self::ImageBytes)
    }
}

impl Threshold {
    /// It is crossed when less than this is available.
    pub(crate) fn level(&self, capacity: u64) -> u64 {
        let share = self.percent.map(|percent| (capacity as f64 * percent / 100.0) as u64);
        self.amount.map(|amount| amount.value().unsigned_abs()).into_iter().chain(share).min().unwrap_or(0)
    }

    /// The level as the kubelet's configuration has it, for a supply of this size.
    pub(crate) fn describe(&self, capacity: u64) -> impl fmt::Display {
        match (self.amount, self.percent) {
            (Some(amount), _) if self.level(capacity) == amount.value().unsigned_abs() => amount.to_string(),
            (_, percent) => format!("{}%", percent.unwrap_or_default()),
        }
    }
}

impl FromStr for Threshold {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, level) = text.split_once('<').ok_or("expected a threshold such as memory.available<200Mi")?;
        let signal = Signal::ALL.into_iter().find(|signal| signal.name() == name);
        let signal =
            signal.ok_or_else(|| format!("{name:?} is none of {}", Signal::ALL.map(Signal::name).join(", ")))?;
        let (level, grace) = match level.split_once(':') {
            Some((level, grace)) => (level, Some(period(grace)?)),
            None => (level, None),
        };
        let Some(share) = level.strip_suffix('%') else {
            return Ok(Self { signal, amount: Some(amount(level)?), percent: None, grace });
        };
        let percent = share.parse().ok().filter(|percent| (0.0..100.0).contains(percent));
        let percent = percent.ok_or_else(|| format!("{level:?} is not a share from 0% to below 100%"))?;
        Ok(Self { signal, amount: None, percent: Some(percent), grace })
    }
}

/// A span as Kubernetes writes it, such as `1m30s`.
pub fn period(text: &str) -> Result<Duration, String> {
    let nanos = text.parse::<coracle_api::Duration>().ok().and_then(|span| span.0.try_into().ok());
    nanos.map(Duration::from_nanos).ok_or_else(|| format!("{text:?} is not a period such as 90s"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocatable_is_the_capacity_less_what_is_reserved_and_the_hard_thresholds() {
        let reserved = ["cpu=500m", "memory=1Gi", "memory=24Mi", "ephemeral-storage=1Ti"].map(|it| it.parse().unwrap());
        let mut policy = ResourcePolicy { reserved: reserved.into(), ..Default::default() };
        policy.set_threshold("memory.available<25%".parse().unwrap());
        policy.set_threshold("memory.available<3Gi:1m".parse().unwrap());
        let capacity =
            [("cpu", "2"), ("ephemeral-storage", "9Gi"), ("hugepages-2Mi", "2Mi"), ("memory", "4Gi"), ("pods", "110")];
        let capacity = capacity.map(|(name, amount)| (name.into(), amount.parse().unwrap())).into();
        assert_eq!(policy.exhausted(&capacity, 1000), Some("ephemeral-storage"));
        let left = policy.allocatable(&capacity);
        assert_eq!(Vec::from_iter(left.values().map(ToString::to_string)), ["1500m", "0", "2Mi", "2022Mi", "110"]);
    }

    #[test]
    fn by_default_a_large_disk_may_fill_up_to_its_last_gibibyte() {
        let disk = ResourcePolicy::default().thresholds.into_iter().find(|it| it.signal == Signal::NodeBytes).unwrap();
        assert_eq!([500 << 30, 2000 << 20].map(|size| disk.level(size) >> 20), [1024, 100]);
        assert_eq!([500 << 30, 2000 << 20].map(|size| disk.describe(size).to_string()), ["1Gi", "5%"]);
    }

    #[test]
    fn a_faulty_setting_is_named() {
        for (text, cause) in [
            ("memory.available>1Gi", "expected a threshold"),
            ("memory<1Gi", "none of memory.available"),
            ("pid.available<-1", "not an amount"),
            ("pid.available<100%", "not a share"),
            ("pid.available<NaN%", "not a share"),
            ("pid.available<1:soon", "not a period"),
            ("pid.available<1:-1s", "not a period"),
        ] {
            assert!(text.parse::<Threshold>().unwrap_err().contains(cause), "{text}");
        }
        assert!("gpu=1".parse::<Reservation>().unwrap_err().contains("none of cpu"));
    }
}
