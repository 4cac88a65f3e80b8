//! Which functions a program and its copies run. Each begins with a breakpoint, which goes when it is first reached.

use std::{
    collections::HashSet,
    env::consts::ARCH,
    ffi::{OsString, c_long, c_uint},
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use libc::{PTRACE_CONT, PTRACE_EVENT_EXEC, SIGTRAP};
use rustix::{
    io::Errno,
    process::{Pid, WaitOptions, wait},
};

const BREAKPOINT: u8 = 0xcc;
const NO_EVENT: i32 = 0;
/// Where `struct user` has the instruction pointer.
const NEXT_INSTRUCTION: usize = 16 * size_of::<u64>();

/// Those of the sorted `addresses` that are reached before the program and its copies have ended.
pub fn reached(program: &Path, arguments: &[OsString], addresses: &[u64]) -> Result<HashSet<u64>> {
    ensure!(ARCH == "x86_64", "only x86-64 can be traced; the list serves every processor");
    // The shell waits until it is traced.
    let mut shell = Command::new("sh");
    let mut child = shell
        .args(["-c", r#"read -r _; exec "$@""#, "sh"])
        .arg(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .spawn()?;
    let first = Pid::from_child(&child);
    let children = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
    ptrace(libc::PTRACE_SEIZE, first, 0, (children | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_EXITKILL).into())?;
    drop(child.stdin.take());

    let (inode, mut code, mut reached) = (fs::metadata(program)?.ino(), Vec::new(), HashSet::new());
    let is_program = |id: Pid| fs::metadata(format!("/proc/{id}/exe")).is_ok_and(|file| file.ino() == inode);
    loop {
        let (id, status) = match wait(WaitOptions::empty()) {
            Err(Errno::CHILD) => return Ok(reached),
            waited => waited?.context("the wait has ended early")?,
        };
        let Some(signal) = status.stopping_signal() else {
            ensure!(id != first || status.exit_status() == Some(0), "the program has failed");
            continue;
        };
        // A process may be killed at any time, and then cannot go on.
        _ = match status.as_raw() >> 16 {
            PTRACE_EVENT_EXEC if is_program(id) => {
                code = set_breakpoints(id, addresses)?;
                ptrace(PTRACE_CONT, id, 0, 0)
            }
            PTRACE_EVENT_EXEC if id != first => ptrace(libc::PTRACE_DETACH, id, 0, 0),
            NO_EVENT if signal == SIGTRAP => {
                reached.extend(step_back(id, &code, addresses[0]));
                ptrace(PTRACE_CONT, id, 0, 0)
            }
            NO_EVENT => ptrace(PTRACE_CONT, id, 0, signal.into()),
            _ => ptrace(PTRACE_CONT, id, 0, 0),
        };
    }
}

/// Returns the code as it was, from the first address on.
fn set_breakpoints(id: Pid, addresses: &[u64]) -> Result<Vec<u8>> {
    let (first, last) = addresses.first().zip(addresses.last()).context("the program has no functions")?;
    let ((memory, base), mut code) = (open(id)?, vec![0; (last - first) as usize + 1]);
    memory.read_exact_at(&mut code, base + first)?;
    let mut changed = code.clone();
    addresses.iter().for_each(|address| changed[(address - first) as usize] = BREAKPOINT);
    memory.write_all_at(&changed, base + first)?;
    Ok(code)
}

/// Takes away the breakpoint that a thread has just passed, and returns its address.
fn step_back(id: Pid, code: &[u8], first: u64) -> Result<u64> {
    let (memory, base) = open(id)?;
    let place = ptrace(libc::PTRACE_PEEKUSER, id, NEXT_INSTRUCTION, 0)? as u64 - 1;
    memory.write_all_at(&[code[(place - base - first) as usize]], place)?;
    ptrace(libc::PTRACE_POKEUSER, id, NEXT_INSTRUCTION, place as c_long)?;
    Ok(place - base)
}

/// A process's memory, and where the program is in it.
fn open(id: Pid) -> Result<(File, u64)> {
    let maps = fs::read_to_string(format!("/proc/{id}/maps"))?;
    let first_file = maps.lines().find(|line| line.contains('/')).and_then(|line| line.split_once('-'));
    let memory = File::options().read(true).write(true).open(format!("/proc/{id}/mem"))?;
    Ok((memory, u64::from_str_radix(first_file.context("the process has ended")?.0, 16)?))
}

fn ptrace(request: c_uint, id: Pid, offset: usize, data: c_long) -> io::Result<c_long> {
    // SAFETY: none of the requests in this file takes a pointer into this process.
    #[expect(unsafe_code)]
    let result = unsafe { libc::ptrace(request, id.as_raw_pid(), offset, data) };
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
