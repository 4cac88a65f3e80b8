//! Turns a profile into a program: by ABI, then by ranges of call numbers, then by arguments.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rustix::thread::CapabilitySet;

use super::abi::{ARM_PRIVATE, Abi, Machine, X32, multiplexer};
use super::bpf::{self, Instruction};
use super::profile::{Action, Condition, Profile, Rule};

const MOST_INSTRUCTIONS: usize = libc::BPF_MAXINSNS as usize;
const ARGUMENTS: u8 = 6;
const NO_SUCH_CALL: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

/// A rule that decides a call if all of these conditions hold.
type Case<'a> = (&'a Rule, Vec<Condition>);

pub fn program(profile: &Profile, capabilities: CapabilitySet) -> Result<Vec<Instruction>> {
    let machine = Machine::this()?;
    let mut rules = Vec::new();
    for rule in &profile.syscalls {
        ensure!(rule.names().next().is_some(), "a rule names no system call");
        ensure!(rule.args.iter().all(|it| it.index < ARGUMENTS), "the index of an argument must be below {ARGUMENTS}");
        if rule.applies(machine.name, capabilities)? {
            rules.push(rule);
        }
    }
    rules.sort_by_key(|rule| rule.action);
    let narrow = machine.narrow.as_ref().filter(|abi| profile.admits(machine.native.name, abi.name));
    let mut program = vec![bpf::LOAD_ABI];
    for abi in std::iter::once(&machine.native).chain(narrow) {
        program.extend(bpf::if_equal(abi.id, &section(profile, &cases(&rules, abi)?, abi)));
    }
    program.push(bpf::answer(Action::KillProcess.verdict(None)));
    check_size(program.len())?;
    Ok(program)
}

fn check_size(instructions: usize) -> Result<()> {
    ensure!(instructions <= MOST_INSTRUCTIONS, "its rules need more than {MOST_INSTRUCTIONS} instructions");
    Ok(())
}

/// The cases for each number. Profiles serve many machines and kernels, so a name that the ABI lacks is no error.
fn cases<'a>(rules: &[&'a Rule], abi: &Abi) -> Result<BTreeMap<u32, Vec<Case<'a>>>> {
    let mut calls = BTreeMap::<u32, Vec<Case<'_>>>::new();
    let mut count = 0;
    let mut add = |number, case| {
        calls.entry(number).or_default().push(case);
        count += 1;
        check_size(count)
    };
    for &rule in rules {
        let alternatives = rule.alternatives();
        for name in rule.names() {
            if let Some(number) = (abi.number)(name) {
                alternatives.iter().try_for_each(|conditions| add(number, (rule, conditions.to_vec())))?;
            }
            // A filter cannot see the arguments of a multiplexed call, so a doubt is settled against the caller.
            if let Some((call, selector)) = multiplexer(name)
                && let Some(number) = (abi.number)(call)
                && !rule.direct_only
                && (rule.args.is_empty() || rule.action.refuses())
            {
                add(number, (rule, vec![selector]))?;
            }
        }
    }
    Ok(calls)
}

/// Decides every call of one ABI.
fn section(profile: &Profile, calls: &BTreeMap<u32, Vec<Case<'_>>>, abi: &Abi) -> Vec<Instruction> {
    let default = profile.default_action.verdict(profile.default_errno_ret);
    // A C library falls back to an older call only if the newer one seems not to exist.
    let newer = if profile.default_action.refuses() { NO_SUCH_CALL } else { default };
    let mut ranges = Ranges::default();
    for (&number, cases) in calls {
        if let Some(previous) = number.checked_sub(1) {
            ranges.extend_to(previous, vec![bpf::answer(if number < ARM_PRIVATE { default } else { newer })]);
        }
        ranges.extend_to(number, decision(cases, default, abi));
    }
    ranges.extend_to(X32 - 1, vec![bpf::answer(newer)]);
    let tests = ranges.0.iter().flat_map(|(last, body)| bpf::if_at_most(*last, body));
    std::iter::once(bpf::LOAD_NUMBER).chain(tests).chain([bpf::answer(NO_SUCH_CALL)]).collect()
}

/// Answers as the first case that holds.
fn decision(cases: &[Case<'_>], default: u32, abi: &Abi) -> Vec<Instruction> {
    let mut program = Vec::new();
    for (rule, conditions) in cases {
        let answer = vec![bpf::answer(rule.action.verdict(rule.errno_ret))];
        program
            .extend(conditions.iter().fold(answer, |body, it| bpf::if_argument(it, abi.has_wide_arguments(), &body)));
        if conditions.is_empty() {
            return program;
        }
    }
    program.push(bpf::answer(default));
    program
}

/// Runs of numbers that are decided alike, each with its last number, from zero up.
#[derive(Default)]
struct Ranges(Vec<(u32, Vec<Instruction>)>);

impl Ranges {
    fn extend_to(&mut self, number: u32, decision: Vec<Instruction>) {
        match self.0.last_mut() {
            Some((last, _)) if *last == number => {}
            Some((last, same)) if *same == decision => *last = number,
            _ => self.0.push((number, decision)),
        }
    }
}
