use std::collections::BTreeMap;
use std::ops::AddAssign;

use coracle_api::Quantity;

const CPU: &str = "cpu";
const MEMORY: &str = "memory";
const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
const PODS: &str = "pods";

/// Amounts of resources, each in the unit in which it is accounted for. One that is absent is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub milli_cpu: i64,
    /// In bytes.
    pub memory: i64,
    /// In bytes.
    pub ephemeral_storage: i64,
    pub pods: i64,
    /// Huge pages and extended resources, by name.
    pub other: BTreeMap<String, i64>,
}

/// A resource of which a node has too little left for a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortage<'a> {
    pub resource: &'a str,
    pub requested: i64,
    pub used: i64,
    pub capacity: i64,
}

impl Resources {
    /// What keeps these requests off a node with `allocatable`, whose pods request `used`.
    ///
    /// A resource that is not requested is never short, even on a node that is overcommitted.
    pub fn shortages<'a>(&'a self, used: &Self, allocatable: &Self) -> impl Iterator<Item = Shortage<'a>> {
        let standard = [
            (PODS, self.pods, used.pods, allocatable.pods),
            (CPU, self.milli_cpu, used.milli_cpu, allocatable.milli_cpu),
            (MEMORY, self.memory, used.memory, allocatable.memory),
            (EPHEMERAL_STORAGE, self.ephemeral_storage, used.ephemeral_storage, allocatable.ephemeral_storage),
        ];
        let other =
            self.other.iter().map(|(name, &amount)| (name.as_str(), amount, used.of(name), allocatable.of(name)));
        let all = standard.into_iter().chain(other);
        all.filter(|&(_, requested, used, capacity)| is_short(requested, used, capacity))
            .map(|(resource, requested, used, capacity)| Shortage { resource, requested, used, capacity })
    }

    /// Whether there are no [`Resources::shortages`]. The scheduler asks this of every node, so it builds nothing.
    #[inline]
    pub fn fits(&self, used: &Self, allocatable: &Self) -> bool {
        !(is_short(self.pods, used.pods, allocatable.pods)
            || is_short(self.milli_cpu, used.milli_cpu, allocatable.milli_cpu)
            || is_short(self.memory, used.memory, allocatable.memory)
            || is_short(self.ephemeral_storage, used.ephemeral_storage, allocatable.ephemeral_storage)
            || self.other.iter().any(|(name, &amount)| is_short(amount, used.of(name), allocatable.of(name))))
    }

    /// Whether this has more of any resource than `other`.
    pub fn exceeds(&self, other: &Self) -> bool {
        !self.fits(&Self::default(), other)
    }

    /// The amount of one resource, by its name in the API.
    pub fn of(&self, name: &str) -> i64 {
        match name {
            CPU => self.milli_cpu,
            MEMORY => self.memory,
            EPHEMERAL_STORAGE => self.ephemeral_storage,
            PODS => self.pods,
            _ => self.other.get(name).copied().unwrap_or(0),
        }
    }

    fn combine(&mut self, other: &Self, with: fn(i64, i64) -> i64) {
        self.milli_cpu = with(self.milli_cpu, other.milli_cpu);
        self.memory = with(self.memory, other.memory);
        self.ephemeral_storage = with(self.ephemeral_storage, other.ephemeral_storage);
        self.pods = with(self.pods, other.pods);
        for (name, &amount) in &other.other {
            self.other.insert(name.clone(), with(self.of(name), amount));
        }
    }

    /// Takes the larger amount of each resource.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// Sets the resources that `list` names, and leaves the rest.
    pub(crate) fn assign(&mut self, list: &BTreeMap<String, Quantity>) {
        for (name, quantity) in list {
            match name.as_str() {
                CPU => self.milli_cpu = quantity.milli_value(),
                MEMORY => self.memory = quantity.value(),
                EPHEMERAL_STORAGE => self.ephemeral_storage = quantity.value(),
                PODS => self.pods = quantity.value(),
                _ => drop(self.other.insert(name.clone(), quantity.value())),
            }
        }
    }
}

#[inline]
fn is_short(requested: i64, used: i64, capacity: i64) -> bool {
    requested > capacity.saturating_sub(used).max(0)
}

impl From<&BTreeMap<String, Quantity>> for Resources {
    fn from(list: &BTreeMap<String, Quantity>) -> Self {
        let mut resources = Self::default();
        resources.assign(list);
        resources
    }
}

/// Sums stop at the largest amount, so no request is large enough to wrap around and fit.
impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Reads `cpu=1 memory=1Gi`.
    pub fn resources(text: &str) -> Resources {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        Resources::from(&pairs.map(|(name, amount)| (name.to_owned(), amount.parse().unwrap())).collect())
    }

    #[test]
    fn a_pod_is_short_of_what_it_requests_beyond_what_is_left() {
        let allocatable = resources("cpu=2 memory=1Gi pods=2 a.io/gpu=1");
        for (requested, used, short) in [
            ("cpu=1 pods=1", "cpu=1 pods=1", ""),
            ("cpu=1001m pods=1", "cpu=1 pods=2", "pods cpu"),
            ("memory=1Gi", "cpu=3", ""),
            ("a.io/gpu=1", "a.io/gpu=1", "a.io/gpu"),
            ("b.io/gpu=1 ephemeral-storage=1", "", "ephemeral-storage b.io/gpu"),
            ("b.io/gpu=0", "", ""),
            ("memory=8E", "memory=8E", "memory"),
        ] {
            let (requested, used) = (resources(requested), resources(used));
            let found: Vec<_> = requested.shortages(&used, &allocatable).map(|shortage| shortage.resource).collect();
            assert_eq!(found.join(" "), short, "{requested:?}");
        }
    }
}
