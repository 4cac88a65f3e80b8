//! A profile in the JSON form of the OCI runtime specification, with Docker's additions.

use anyhow::{Context, Result};
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Deserializer, Serialize};

use crate::container::capabilities;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    pub default_action: Action,
    pub default_errno_ret: Option<u16>,
    #[serde(default, deserialize_with = "nullable")]
    pub architectures: Vec<String>,
    #[serde(default, deserialize_with = "nullable")]
    pub arch_map: Vec<Family>,
    pub flags: Option<Vec<Flag>>,
    #[serde(default, deserialize_with = "nullable")]
    pub syscalls: Vec<Rule>,
}

impl Profile {
    /// Whether programs of the `other` ABI may run on a machine of the `native` one.
    pub fn admits(&self, native: &str, other: &str) -> bool {
        let families = self.arch_map.iter().filter(|family| family.architecture == native);
        families.flat_map(|family| &family.sub_architectures).chain(&self.architectures).any(|name| name == other)
    }

    /// Unless a profile says otherwise, a filter does not bring the kernel's slow guards against speculation along.
    pub fn flag_bits(&self) -> u32 {
        self.flags.as_deref().unwrap_or(&[Flag::AllowSpeculation]).iter().fold(0, |bits, flag| bits | *flag as u32)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Family {
    architecture: String,
    #[serde(default, deserialize_with = "nullable")]
    sub_architectures: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Flag {
    #[serde(rename = "SECCOMP_FILTER_FLAG_TSYNC")]
    AllThreads = 1,
    #[serde(rename = "SECCOMP_FILTER_FLAG_LOG")]
    Log = 2,
    #[serde(rename = "SECCOMP_FILTER_FLAG_SPEC_ALLOW")]
    AllowSpeculation = 4,
}

/// From the strictest to the most lenient.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Action {
    #[serde(rename = "SCMP_ACT_KILL_PROCESS")]
    KillProcess,
    #[serde(rename = "SCMP_ACT_KILL_THREAD", alias = "SCMP_ACT_KILL")]
    KillThread,
    #[serde(rename = "SCMP_ACT_TRAP")]
    Trap,
    #[serde(rename = "SCMP_ACT_ERRNO")]
    Errno,
    #[serde(rename = "SCMP_ACT_TRACE")]
    Trace,
    #[serde(rename = "SCMP_ACT_LOG")]
    Log,
    #[serde(rename = "SCMP_ACT_ALLOW")]
    Allow,
}

impl Action {
    pub fn refuses(self) -> bool {
        self <= Self::Errno
    }

    /// What a filter returns to the kernel for it.
    pub fn verdict(self, errno: Option<u16>) -> u32 {
        let errno = u32::from(errno.unwrap_or(libc::EPERM as u16));
        match self {
            Self::KillProcess => libc::SECCOMP_RET_KILL_PROCESS,
            Self::KillThread => libc::SECCOMP_RET_KILL_THREAD,
            Self::Trap => libc::SECCOMP_RET_TRAP,
            Self::Errno => libc::SECCOMP_RET_ERRNO | errno,
            Self::Trace => libc::SECCOMP_RET_TRACE | errno,
            Self::Log => libc::SECCOMP_RET_LOG,
            Self::Allow => libc::SECCOMP_RET_ALLOW,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    name: Option<String>,
    #[serde(default, deserialize_with = "nullable")]
    pub names: Vec<String>,
    pub action: Action,
    pub errno_ret: Option<u16>,
    #[serde(default, deserialize_with = "nullable")]
    pub args: Vec<Condition>,
    #[serde(default, deserialize_with = "nullable")]
    includes: Circumstances,
    #[serde(default, deserialize_with = "nullable")]
    excludes: Circumstances,
    /// Keeps the rule from covering the same call when it is made through `socketcall` or `ipc`.
    #[serde(skip)]
    pub direct_only: bool,
}

impl Rule {
    /// `names` are separated by white space.
    pub fn new(names: &str, action: Action, args: Vec<Condition>) -> Self {
        let names = names.split_whitespace().map(String::from).collect();
        let (includes, excludes) = Default::default();
        Self { name: None, names, action, errno_ret: None, args, includes, excludes, direct_only: false }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.name.iter().chain(&self.names).map(String::as_str)
    }

    /// It applies if all that it includes is so, and nothing that it excludes. `machine` is a name such as `arm64`.
    pub fn applies(&self, machine: &str, held: CapabilitySet) -> Result<bool> {
        Ok(!self.includes.facts(machine, held)?.contains(&false)
            && !self.excludes.facts(machine, held)?.contains(&true))
    }

    /// Lists of conditions, one of which must hold in full. Naming an argument twice makes each an alternative.
    pub fn alternatives(&self) -> Vec<&[Condition]> {
        let mut seen = std::collections::BTreeSet::new();
        let is_each_named_once = self.args.iter().all(|condition| seen.insert(condition.index));
        if is_each_named_once { vec![&self.args] } else { self.args.chunks(1).collect() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Circumstances {
    #[serde(deserialize_with = "nullable")]
    caps: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    arches: Vec<String>,
    min_kernel: Option<String>,
}

impl Circumstances {
    /// For each circumstance, whether it is so.
    fn facts(&self, machine: &str, held: CapabilitySet) -> Result<Vec<bool>> {
        let is_held = |name: &String| capabilities::named(name).is_some_and(|one| held.contains(one));
        let mut facts: Vec<_> = self.caps.iter().map(is_held).collect();
        if !self.arches.is_empty() {
            facts.push(self.arches.iter().any(|name| name == machine));
        }
        if let Some(least) = &self.min_kernel {
            facts.push(version(&rustix::system::uname().release().to_string_lossy())? >= version(least)?);
        }
        Ok(facts)
    }
}

fn version(text: &str) -> Result<(u32, u32)> {
    let mut numbers = text.split(|it: char| !it.is_ascii_digit()).map(|number| number.parse().ok());
    numbers.next().flatten().zip(numbers.next().flatten()).with_context(|| format!("{text:?} is no kernel version"))
}

/// A test of one argument of a call.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(default)]
    pub index: u8,
    pub op: Comparison,
    #[serde(default)]
    pub value: u64,
    #[serde(default)]
    pub value_two: u64,
}

impl Condition {
    pub fn masked(index: u8, mask: u32, expected: u32) -> Self {
        Self { index, op: Comparison::MaskedEqual, value: mask.into(), value_two: expected.into() }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Comparison {
    #[serde(rename = "SCMP_CMP_EQ")]
    Equal,
    #[serde(rename = "SCMP_CMP_NE")]
    NotEqual,
    #[serde(rename = "SCMP_CMP_LT")]
    Less,
    #[serde(rename = "SCMP_CMP_LE")]
    AtMost,
    #[serde(rename = "SCMP_CMP_GT")]
    Greater,
    #[serde(rename = "SCMP_CMP_GE")]
    AtLeast,
    /// `value` is the mask, and `value_two` what it must leave.
    #[serde(rename = "SCMP_CMP_MASKED_EQ")]
    MaskedEqual,
}

/// Go's programs write an empty list as `null`.
fn nullable<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
