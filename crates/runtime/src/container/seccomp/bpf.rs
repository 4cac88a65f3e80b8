//! The pieces of classic BPF that a filter is made of.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::mem::offset_of;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W, seccomp_data};
use serde::{Deserialize, Serialize};

use super::profile::{Comparison, Condition};

/// The operation, how many instructions to skip if its test holds and if it does not, and the operand.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Instruction(u32, u8, u8, u32);

impl From<&Instruction> for libc::sock_filter {
    fn from(&Instruction(code, jt, jf, k): &Instruction) -> Self {
        Self { code: code as u16, jt, jf, k }
    }
}

pub const LOAD_ABI: Instruction = load(offset_of!(seccomp_data, arch));
pub const LOAD_NUMBER: Instruction = load(offset_of!(seccomp_data, nr));

const fn load(offset: usize) -> Instruction {
    Instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset as u32)
}

pub fn answer(verdict: u32) -> Instruction {
    Instruction(BPF_RET, 0, 0, verdict)
}

/// Only this jump reaches further than 255 instructions.
fn skip(body: &[Instruction]) -> Instruction {
    Instruction(BPF_JMP | BPF_JA, 0, 0, body.len() as u32)
}

/// Runs `body` if what was loaded is `value`.
pub fn if_equal(value: u32, body: &[Instruction]) -> Vec<Instruction> {
    [&[Instruction(BPF_JMP | BPF_JEQ, 1, 0, value), skip(body)], body].concat()
}

/// Runs `body` if what was loaded is no more than `value`.
pub fn if_at_most(value: u32, body: &[Instruction]) -> Vec<Instruction> {
    match u8::try_from(body.len()) {
        Ok(length) => [&[Instruction(BPF_JMP | BPF_JGT, length, 0, value)], body].concat(),
        Err(_) => [&[Instruction(BPF_JMP | BPF_JGT, 0, 1, value), skip(body)], body].concat(),
    }
}

/// Runs `body` if an argument meets the condition. Of one that is not `wide`, the kernel uses only the lower half.
pub fn if_argument(condition: &Condition, wide: bool, body: &[Instruction]) -> Vec<Instruction> {
    let Condition { index, op, value, value_two } = *condition;
    let (mask, operand, accepted): (_, _, &[Ordering]) = match op {
        Comparison::Equal => (u64::MAX, value, &[Equal]),
        Comparison::NotEqual => (u64::MAX, value, &[Less, Greater]),
        Comparison::Less => (u64::MAX, value, &[Less]),
        Comparison::AtMost => (u64::MAX, value, &[Less, Equal]),
        Comparison::Greater => (u64::MAX, value, &[Greater]),
        Comparison::AtLeast => (u64::MAX, value, &[Greater, Equal]),
        Comparison::MaskedEqual => (value, value_two & value, &[Equal]),
    };
    // From the last test, no distance leads to the jump over the body, and one into the body.
    let exit = |ordering| u8::from(accepted.contains(&ordering));
    let half = |shift: u32, following: u8, when_equal: u8| {
        let comes_second = (shift == 32) == cfg!(target_endian = "little");
        let operand = (operand >> shift) as u32;
        [
            load(offset_of!(seccomp_data, args) + 8 * usize::from(index) + 4 * usize::from(comes_second)),
            Instruction(BPF_ALU | BPF_AND, 0, 0, (mask >> shift) as u32),
            Instruction(BPF_JMP | BPF_JGT, 1 + following + exit(Greater), 0, operand),
            Instruction(BPF_JMP | BPF_JEQ, when_equal, following + exit(Less), operand),
        ]
    };
    let lower = half(0, 0, exit(Equal));
    let upper = half(32, lower.len() as u8, 0);
    [if wide { &upper[..] } else { &[] }, &lower, &[skip(body)], body].concat()
}
