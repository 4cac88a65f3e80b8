//! Which devices an unprivileged container may open. It may make any node, since that alone gives no access.

use std::fs::File;
use std::io::Write;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{Cgroup, Hierarchy};
use crate::{Device, DeviceKind, folder};

/// The character devices in every container's `/dev`, with their major and minor numbers.
pub const STANDARD_DEVICES: [(&str, u32, u32); 6] =
    [("null", 1, 3), ("zero", 1, 5), ("full", 1, 7), ("random", 1, 8), ("urandom", 1, 9), ("tty", 5, 0)];

/// `ptmx`, and the terminals that it makes with any minor number.
const TERMINALS: [(u32, Option<u32>); 2] = [(5, Some(2)), (136, None)];

/// The letters of the kinds of access, in the order of their bits in the kernel.
const ACCESS: &str = "mrw";

/// Something that is allowed, with the names that OCI gives its parts. A missing number stands for any.
#[derive(Serialize)]
pub struct DeviceRule {
    allow: bool,
    #[serde(rename = "type")]
    kind: char,
    major: Option<u32>,
    minor: Option<u32>,
    access: String,
}

impl DeviceRule {
    /// All the rules of a container that is given these devices.
    pub fn all(given: &[Device]) -> Result<Vec<Self>> {
        let rule = |kind, major, minor, access: &str| {
            let access = "rwm".chars().filter(|letter| access.is_empty() || access.contains(*letter)).collect();
            Self { allow: true, kind, major, minor, access }
        };
        let standard = STANDARD_DEVICES.into_iter().map(|(_, major, minor)| (major, Some(minor))).chain(TERMINALS);
        let mut rules: Vec<_> = standard.map(|(major, minor)| rule('c', Some(major), minor, "")).collect();
        rules.extend(['b', 'c'].map(|kind| rule(kind, None, None, "m")));
        for Device { path, kind, major, minor, access, .. } in given.iter().filter(|it| it.kind != DeviceKind::Fifo) {
            let is_known = access.chars().all(|letter| ACCESS.contains(letter));
            ensure!(is_known, "the access {access:?} to {} has other letters than r, w and m", path.display());
            // To version 1 the highest number means any.
            ensure!(*major < 1 << 12 && *minor < 1 << 20, "no device has the numbers {major}:{minor}");
            rules.push(rule(kind.letter(), Some(*major), Some(*minor), access));
        }
        Ok(rules)
    }
}

pub fn restrict(cgroup: &Cgroup, given: &[Device]) -> Result<()> {
    let rules = DeviceRule::all(given)?;
    if cgroup.hierarchy == Hierarchy::V2 {
        return cgroup.attach_device_filter(&filter(&rules));
    }
    folder::write(&cgroup.file("devices.deny"), "a")?;
    let mut allow = File::options().write(true).open(cgroup.file("devices.allow"))?;
    let number = |number: Option<u32>| number.map_or("*".into(), |number| number.to_string());
    for DeviceRule { kind, major, minor, access, .. } in rules {
        allow.write_all(format!("{kind} {}:{} {access}", number(major), number(minor)).as_bytes())?;
    }
    Ok(())
}

const LOAD_WORD: u8 = 0x61;
const AND: u8 = 0x57;
const SHIFT_RIGHT: u8 = 0x77;
const SET: u8 = 0xb7;
const SKIP_IF_NOT_EQUAL: u8 = 0x55;
const SKIP_IF_ANY_BIT: u8 = 0x45;
const EXIT: u8 = 0x95;

/// The same rules as a BPF program. Its argument is three words: access and type, major number, minor number.
fn filter(rules: &[DeviceRule]) -> Vec<[u8; 8]> {
    let [result, argument, kind, access, major, minor] = [0, 1, 2, 3, 4, 5];
    let verdict = |allow| [instruction(SET, result, 0, 0, allow), instruction(EXIT, 0, 0, 0, 0)];
    let mut program = Vec::new();
    for rule in rules {
        // Loading afresh makes all the ways to a rule alike, so that the verifier follows only one of them.
        program.extend([
            instruction(LOAD_WORD, kind, argument, 0, 0),
            instruction(AND, kind, 0, 0, 0xffff),
            instruction(LOAD_WORD, access, argument, 0, 0),
            instruction(SHIFT_RIGHT, access, 0, 0, 16),
            instruction(LOAD_WORD, major, argument, 4, 0),
            instruction(LOAD_WORD, minor, argument, 8, 0),
        ]);
        let withheld = ACCESS.char_indices().filter(|(_, letter)| !rule.access.contains(*letter));
        let mut misses = vec![
            (SKIP_IF_NOT_EQUAL, kind, if rule.kind == 'b' { 1 } else { 2 }),
            (SKIP_IF_ANY_BIT, access, withheld.map(|(bit, _)| 1u32 << bit).sum()),
        ];
        misses.extend(rule.major.map(|number| (SKIP_IF_NOT_EQUAL, major, number)));
        misses.extend(rule.minor.map(|number| (SKIP_IF_NOT_EQUAL, minor, number)));
        while let Some((operation, register, value)) = misses.pop() {
            program.push(instruction(operation, register, 0, misses.len() as i16 + 2, value));
        }
        program.extend(verdict(1));
    }
    program.extend(verdict(0));
    program
}

fn instruction(operation: u8, destination: u8, source: u8, offset: i16, immediate: u32) -> [u8; 8] {
    // The two registers are C bit fields, whose order follows that of the bytes.
    let registers = if cfg!(target_endian = "little") { source << 4 | destination } else { destination << 4 | source };
    let mut bytes = [operation, registers, 0, 0, 0, 0, 0, 0];
    bytes[2..4].copy_from_slice(&offset.to_ne_bytes());
    bytes[4..].copy_from_slice(&immediate.to_ne_bytes());
    bytes
}
