//! Which devices an unprivileged container may open. It may make any node, since that alone gives no access.

use std::fs::File;
use std::io::Write;

use anyhow::Result;

use super::{Cgroup, Hierarchy};
use crate::folder;

/// The character devices in every container's `/dev`, with their major and minor numbers.
pub const STANDARD_DEVICES: [(&str, u32, u32); 6] =
    [("null", 1, 3), ("zero", 1, 5), ("full", 1, 7), ("random", 1, 8), ("urandom", 1, 9), ("tty", 5, 0)];

/// `ptmx`, and the terminals that it makes with any minor number.
const TERMINALS: [(u32, Option<u32>); 2] = [(5, Some(2)), (136, None)];

fn allowed() -> impl Iterator<Item = (u32, Option<u32>)> {
    STANDARD_DEVICES.into_iter().map(|(_, major, minor)| (major, Some(minor))).chain(TERMINALS)
}

pub fn restrict(cgroup: &Cgroup) -> Result<()> {
    if cgroup.hierarchy == Hierarchy::V2 {
        return cgroup.attach_device_filter(&filter());
    }
    folder::write(&cgroup.file("devices.deny"), "a")?;
    let mut allow = File::options().write(true).open(cgroup.file("devices.allow"))?;
    let rules = allowed().map(|(major, minor)| match minor {
        Some(minor) => format!("c {major}:{minor} rwm"),
        None => format!("c {major}:* rwm"),
    });
    for rule in rules.chain(["c *:* m".into(), "b *:* m".into()]) {
        allow.write_all(rule.as_bytes())?;
    }
    Ok(())
}

const LOAD_WORD: u8 = 0x61;
const AND: u8 = 0x57;
const SHIFT_RIGHT: u8 = 0x77;
const SET: u8 = 0xb7;
const SKIP_IF_NOT_EQUAL: u8 = 0x55;
const SKIP_IF_GREATER: u8 = 0x25;
const SKIP_IF_EQUAL: u8 = 0x15;
const EXIT: u8 = 0x95;

/// The same rules as a BPF program. Its argument is three words: access and type, major number, minor number.
fn filter() -> Vec<[u8; 8]> {
    const ACCESS_MKNOD: u32 = 1;
    const TYPE_CHARACTER: u32 = 2;
    let [result, argument, kind, access, major, minor] = [0, 1, 2, 3, 4, 5];
    let verdict = |allow| [instruction(SET, result, 0, 0, allow), instruction(EXIT, 0, 0, 0, 0)];
    let mut program = vec![
        instruction(LOAD_WORD, kind, argument, 0, 0),
        instruction(AND, kind, 0, 0, 0xffff),
        instruction(LOAD_WORD, access, argument, 0, 0),
        instruction(SHIFT_RIGHT, access, 0, 0, 16),
        instruction(LOAD_WORD, major, argument, 4, 0),
        instruction(LOAD_WORD, minor, argument, 8, 0),
    ];
    program.push(instruction(SKIP_IF_GREATER, access, 0, 2, ACCESS_MKNOD));
    program.extend(verdict(1));
    program.push(instruction(SKIP_IF_EQUAL, kind, 0, 2, TYPE_CHARACTER));
    program.extend(verdict(0));
    for (allowed_major, allowed_minor) in allowed() {
        program.push(instruction(SKIP_IF_NOT_EQUAL, major, 0, 2 + i16::from(allowed_minor.is_some()), allowed_major));
        program.extend(allowed_minor.map(|allowed| instruction(SKIP_IF_NOT_EQUAL, minor, 0, 2, allowed)));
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
