//! Runs the body of a test in a copy of the test binary, in namespaces of its own.
//!
//! The same test function runs three times. In the harness it starts process 1 of the new
//! namespaces. There it sets the machine up, starts the third copy and reaps orphans. The third
//! copy runs the body. When process 1 ends, the kernel ends every process and mount with it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};
use rustix::thread::UnshareFlags;

use crate::cgroups::{Cap, TestCgroups};
use crate::machine::Machine;
use crate::suite::{SOAK_SUITE, in_suite};

const STAGE: &str = "CORACLE_TEST_STAGE";
const FOLDER: &str = "CORACLE_TEST_FOLDER";
/// Written once the body has returned. An exit code cannot tell that from a run of no test at all.
const PASSED: &str = "passed";
const USUAL_DEADLINE: Duration = Duration::from_secs(120);
const PROGRAM_DEADLINE: Duration = Duration::from_hours(6);
const PROXY_SETTINGS: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];

/// Runs `body` on a private [`Machine`], and fails the test if it panics or takes over two minutes.
///
/// Call it once, from the thread of a `#[test]`, and do nothing before it: the test function is
/// entered again in other processes. Without root the test is left out, which is said on stderr.
pub fn isolated(body: impl FnOnce(&Machine)) {
    isolated_within(USUAL_DEADLINE, body);
}

/// Like [`isolated`], with a deadline of the caller's choice.
pub fn isolated_within(deadline: Duration, body: impl FnOnce(&Machine)) {
    isolate(deadline, None, body);
}

/// Like [`isolated`], for a test that would harm the host if it went wrong.
pub fn isolated_under(cap: Cap, body: impl FnOnce(&Machine)) {
    isolate(USUAL_DEADLINE, Some(cap), body);
}

fn isolate(deadline: Duration, cap: Option<Cap>, body: impl FnOnce(&Machine)) {
    let test = thread::current().name().expect("the harness names a thread after its test").to_owned();
    let arguments = [&test, "--exact", "--nocapture", "--include-ignored", "--quiet"].map(OsString::from);
    if let Some(folder) = enter_stage(&arguments) {
        body(&Machine::new(&folder));
        record_pass(&folder);
    } else if may_make_namespaces() {
        let (in_time, has_passed) = run_outside(&arguments, deadline, cap, in_suite(SOAK_SUITE));
        assert!(in_time, "{test} did not end within {deadline:?}");
        assert!(has_passed, "{test} failed on its private machine; its output is above");
    } else {
        // The harness captures `eprintln!`, but not what is written to the stream itself.
        let notice = format!("test {test} was left out: it needs root, to make private namespaces\n");
        io::stderr().write_all(notice.as_bytes()).expect("writing to stderr");
    }
}

/// The same for the `main` of a program, which is entered again with its own arguments. Returns what `body` does,
/// or false without root.
pub fn isolated_program(body: impl FnOnce() -> bool) -> bool {
    let arguments = Vec::from_iter(env::args_os().skip(1));
    if let Some(folder) = enter_stage(&arguments) {
        body().then(|| record_pass(&folder)).is_some()
    } else if may_make_namespaces() {
        run_outside(&arguments, PROGRAM_DEADLINE, None, true).1
    } else {
        eprintln!("this needs root, to make private namespaces");
        false
    }
}

/// The machine's folder in the copy that runs the body, and `None` outside. Process 1 does not return.
fn enter_stage(arguments: &[OsString]) -> Option<PathBuf> {
    let folder = || PathBuf::from(env::var_os(FOLDER).expect("the folder is passed with the stage"));
    match env::var(STAGE).as_deref() {
        Ok("init") => run_init(arguments, &folder()),
        Ok("body") => Some(folder()),
        _ => None,
    }
}

pub(crate) fn is_in_body() -> bool {
    env::var_os(STAGE).is_some_and(|stage| stage == "body")
}

fn record_pass(folder: &Path) {
    fs::write(folder.join(PASSED), "").expect("recording that the test passed");
}

/// Whether the body ended in time, and whether it passed. Unless its output `is_live`, that is shown at the end.
fn run_outside(arguments: &[OsString], deadline: Duration, cap: Option<Cap>, is_live: bool) -> (bool, bool) {
    let folder = tempfile::Builder::new().prefix("coracle-test-").tempdir().expect("making a scratch folder");
    let cgroups = TestCgroups::create(folder.path().file_name().expect("the folder has a name"));
    cap.into_iter().for_each(|cap| cgroups.cap(cap));
    let log = folder.path().join("output");
    let mut init = init_command(arguments, folder.path(), &log, is_live, &cgroups);

    let in_time = on_new_thread(|| {
        unshare(UnshareFlags::NEWPID).expect("making a process namespace");
        let mut child = init.spawn().expect("starting the test in its namespaces");
        let in_time = ends_within(&child, deadline);
        child.kill().and_then(|()| child.wait()).expect("ending the test's processes");
        in_time
    });

    print!("{}", String::from_utf8_lossy(&fs::read(log).expect("reading the test's output")));
    (in_time, folder.path().join(PASSED).exists())
}

fn may_make_namespaces() -> bool {
    rustix::process::geteuid().is_root() && on_new_thread(|| unshare(UnshareFlags::NEWUTS).is_ok())
}

fn stage_command(arguments: &[OsString], stage: &str) -> Command {
    let mut command = Command::new(env::current_exe().expect("finding the test binary"));
    command.args(arguments).env(STAGE, stage);
    command
}

fn init_command(arguments: &[OsString], folder: &Path, log: &Path, is_live: bool, cgroups: &TestCgroups) -> Command {
    let output = File::create(log).expect("making a file for the test's output");
    let mut command = stage_command(arguments, "init");
    command.env(FOLDER, folder).stdin(Stdio::null());
    if !is_live {
        command.stdout(output.try_clone().expect("duplicating a descriptor")).stderr(output);
    }
    for name in PROXY_SETTINGS {
        command.env_remove(name).env_remove(name.to_uppercase());
    }

    let member_lists = cgroups.member_lists();
    let enter = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        crate::cgroups::join(&member_lists)?;
        use UnshareFlags as Flag;
        unshare(Flag::NEWNET | Flag::NEWNS | Flag::NEWCGROUP | Flag::NEWUTS | Flag::NEWIPC)
    };
    // SAFETY: `enter` only makes system calls. It neither allocates nor takes a lock.
    #[expect(unsafe_code)]
    unsafe {
        command.pre_exec(enter)
    };
    command
}

fn ends_within(child: &Child, deadline: Duration) -> bool {
    let process = rustix::process::pidfd_open(Pid::from_child(child), PidfdFlags::empty()).expect("opening a pidfd");
    let timeout = Timespec::try_from(deadline).expect("the deadline fits a timespec");
    let poll = || rustix::event::poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&timeout));
    rustix::io::retry_on_intr(poll).expect("waiting for the test") > 0
}

fn run_init(arguments: &[OsString], folder: &Path) -> ! {
    assert_eq!(process::id(), 1, "only process 1 of a private machine may rearrange mounts and links");
    let machine = Machine::boot(folder);
    let body = stage_command(arguments, "body").env("TMPDIR", machine.scratch()).spawn();
    let body = body.map(|child| Pid::from_child(&child)).expect("starting the body of the test");
    loop {
        let ended = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()));
        if let Some((_, status)) = ended.expect("reaping a process").filter(|(pid, _)| *pid == body) {
            if let Some(signal) = status.terminating_signal() {
                eprintln!("the test was ended by signal {signal}");
            }
            process::exit(0);
        }
    }
}

/// Moves the calling thread into new namespaces.
pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    assert!(!namespaces.contains(UnshareFlags::FILES));
    // SAFETY: the one hazard is a private descriptor table, which the assertion rules out.
    #[expect(unsafe_code)]
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

/// Runs `work` on a thread that ends with it, so that it may change the thread's namespaces.
pub(crate) fn on_new_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::*;

    /// The message with which `run` fails the test. There is none where the test is left out.
    fn failure_of(run: fn()) -> Option<String> {
        let panic = catch_unwind(run).err();
        assert_eq!(panic.is_some(), may_make_namespaces());
        panic.filter(|_| env::var_os(STAGE).is_none()).map(|panic| *panic.downcast().unwrap())
    }

    #[test]
    fn a_panic_in_the_body_fails_the_test() {
        let failure = failure_of(|| isolated(|_| panic!("on purpose")));
        assert!(failure.is_none_or(|message| message.contains("failed on its private machine")));
    }

    #[test]
    fn a_body_that_hangs_fails_at_the_deadline() {
        let failure = failure_of(|| isolated_within(Duration::from_millis(200), |_| thread::sleep(Duration::MAX)));
        assert!(failure.is_none_or(|message| message.contains("did not end within")));
    }
}
