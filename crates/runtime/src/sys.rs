//! The system calls that have no safe wrapper in `rustix`. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_long};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::ptr;

use rustix::mount::{MountAttrFlags, MountPropagationFlags};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;
use tokio::io::unix::AsyncFd;

fn checked(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Lets tokio wait for a descriptor that does not block.
pub fn register(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: An `OwnedFd` keeps its descriptor open for as long as it lives, and no caller swaps it for another.
    Ok(unsafe { AsyncFd::register(fd) }?)
}

/// The same for a descriptor that signals in another way, such as a pressure trigger.
pub fn awaitable_for(fd: OwnedFd, interest: tokio::io::Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: the descriptor is owned, so it stays open and the same for as long as it is registered.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}

/// Proof that this process has one thread and starts no more, which makes it safe to fork.
#[derive(Clone, Copy)]
pub struct SingleThreaded(());

impl SingleThreaded {
    pub fn check() -> io::Result<Self> {
        match std::fs::read_dir("/proc/self/task")?.count() {
            1 => Ok(Self(())),
            _ => Err(io::Error::other("a thread was started before the runtime was entered")),
        }
    }

    /// Runs `child` in a copy of this process that has no descriptor open but 0, 1, 2 and `keep`.
    ///
    /// `child` must use no other descriptor that exists at the time of the call.
    pub fn fork(self, options: Fork<'_>, child: impl FnOnce()) -> io::Result<(Pid, OwnedFd)> {
        const CLONE_INTO_CGROUP: u64 = 1 << 33;
        #[repr(C, align(8))]
        #[derive(Default)]
        struct CloneArgs {
            flags: u64,
            pidfd: u64,
            tids: [u64; 2],
            exit_signal: u64,
            stack_tls_and_set_tid: [u64; 5],
            cgroup: u64,
        }
        let mut pidfd: RawFd = -1;
        let args = CloneArgs {
            flags: u64::from(options.namespaces.bits())
                | libc::CLONE_PIDFD as u64
                | options.cgroup.map_or(0, |_| CLONE_INTO_CGROUP),
            pidfd: (&raw mut pidfd).expose_provenance() as u64,
            exit_signal: libc::SIGCHLD as u64,
            cgroup: options.cgroup.map_or(0, |fd| fd.as_raw_fd() as u64),
            ..CloneArgs::default()
        };
        // SAFETY: `args` has the kernel's layout. The child gets its own copy of the memory, in which no lock is
        // held because there is no other thread.
        let pid = checked(unsafe { libc::syscall(libc::SYS_clone3, &raw const args, size_of::<CloneArgs>()) })?;
        let Some(pid) = Pid::from_raw(pid as i32) else {
            // Unwinding or returning would run the parent's code in the child.
            if close_all_but(options.keep).is_ok() {
                let _ = catch_unwind(AssertUnwindSafe(child));
            }
            // SAFETY: It ends the process and touches no memory.
            unsafe { libc::_exit(1) }
        };
        // SAFETY: The kernel stored a new descriptor there.
        Ok((pid, unsafe { OwnedFd::from_raw_fd(pidfd) }))
    }
}

/// How a child differs from its parent.
pub struct Fork<'a> {
    pub namespaces: UnshareFlags,
    /// A cgroup v2 folder to be born in, which spares the wait of a migration.
    pub cgroup: Option<BorrowedFd<'a>>,
    pub keep: &'a [BorrowedFd<'a>],
}

fn close_all_but(keep: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut kept: Vec<u32> = keep.iter().map(|fd| fd.as_raw_fd() as u32).chain([u32::MAX]).collect();
    kept.sort_unstable();
    let mut first = 3;
    for fd in kept {
        if first < fd {
            // SAFETY: The owners of these descriptors are in stack frames to which a forked child never returns.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, fd - 1, 0) })?;
        }
        first = first.max(fd.saturating_add(1));
    }
    Ok(())
}

/// Moves this process into new namespaces.
pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: Only unsharing the descriptor table is unsafe.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// Replaces this process, and returns only why it could not.
pub fn execute(program: &CStr, arguments: &[CString], environment: &[CString]) -> io::Error {
    fn pointers(strings: &[CString]) -> Vec<*const c_char> {
        strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
    }
    let (arguments, environment) = (pointers(arguments), pointers(environment));
    // SAFETY: Both arrays end in a null pointer, and their strings outlive the call.
    unsafe { libc::execve(program.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
    io::Error::last_os_error()
}

pub fn ignore_signal(signal: i32) {
    // SAFETY: No handler is installed.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

/// Stops ignoring signals, which would otherwise carry over into the next program.
pub fn reset_signals() {
    // The C library refuses to touch the signals that it reserves, yet `posix_spawn` leaves them ignored.
    let default_action = [0u64; 8];
    let highest = libc::SIGRTMAX();
    let set_size = (highest as usize).div_ceil(8);
    for signal in 1..=highest {
        // SAFETY: Zeros mean the default action in every architecture's layout, and none is larger than the array.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, default_action.as_ptr(), 0usize, set_size) };
    }
}

/// The same for a program that is about to be started, which may also have the huge pages that we do without.
pub fn with_defaults(command: &mut Command) -> &mut Command {
    let reset = || {
        reset_signals();
        Ok(rustix::thread::disable_transparent_huge_pages(false)?)
    };
    // SAFETY: It only makes system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(reset) }
}

/// Unlike the wrapper in `rustix`, this takes real-time signals too.
pub fn send_signal(pidfd: BorrowedFd<'_>, signal: i32) -> io::Result<()> {
    // SAFETY: The only pointer is null, which is allowed.
    checked(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, pidfd.as_raw_fd(), signal, 0usize, 0) }).map(drop)
}

/// Gives up the host's session keyring for an empty one. A kernel without keyrings has nothing to give up.
pub fn leave_session_keyring() -> io::Result<()> {
    // SAFETY: A null name asks for an anonymous keyring.
    match checked(unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0usize) }) {
        Err(error) if error.raw_os_error() != Some(libc::ENOSYS) => Err(error),
        _ => Ok(()),
    }
}

/// Each change of user resets this to the host's choice.
pub fn stay_untraceable() -> anyhow::Result<()> {
    Ok(rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?)
}

/// Adds a seccomp filter to this thread, and leaves `no_new_privs` as it is.
pub fn load_seccomp_filter(instructions: &[libc::sock_filter], flags: u32) -> io::Result<()> {
    let len = instructions.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len, filter: instructions.as_ptr().cast_mut() };
    // SAFETY: `program` describes the slice, which the kernel only reads.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) })
        .map(drop)
}

/// Whether a change to a mount also covers the mounts below it.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Top,
    Tree,
}

pub fn set_read_only(mount: BorrowedFd<'_>, reach: Reach) -> io::Result<()> {
    mount_setattr(mount, reach, [MountAttrFlags::MOUNT_ATTR_RDONLY.bits().into(), 0, 0, 0])
}

pub fn restrict(mount: BorrowedFd<'_>, flags: MountAttrFlags) -> io::Result<()> {
    mount_setattr(mount, Reach::Tree, [flags.bits().into(), 0, 0, 0])
}

pub fn map_ids(mount: BorrowedFd<'_>, user_namespace: BorrowedFd<'_>) -> io::Result<()> {
    let flag = MountAttrFlags::MOUNT_ATTR_IDMAP.bits().into();
    mount_setattr(mount, Reach::Tree, [flag, 0, 0, user_namespace.as_raw_fd() as u64])
}

pub fn set_propagation(mount: BorrowedFd<'_>, propagation: MountPropagationFlags) -> io::Result<()> {
    mount_setattr(mount, Reach::Tree, [0, 0, propagation.bits().into(), 0])
}

/// `attributes` are the flags to set, those to clear, the propagation and a user namespace.
fn mount_setattr(mount: BorrowedFd<'_>, reach: Reach, attributes: [u64; 4]) -> io::Result<()> {
    let flags = libc::AT_EMPTY_PATH | if reach == Reach::Tree { libc::AT_RECURSIVE } else { 0 };
    let (fd, size) = (mount.as_raw_fd(), size_of_val(&attributes));
    // SAFETY: The path is a C string, and the array has the layout of `struct mount_attr`.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, attributes.as_ptr(), size) })
        .map(drop)
}

/// Loads a BPF program that judges access to devices, and attaches it to a cgroup for as long as that exists.
pub fn attach_device_filter(cgroup: BorrowedFd<'_>, instructions: &[[u8; 8]]) -> io::Result<()> {
    const PROG_LOAD: i32 = 5;
    const PROG_ATTACH: i32 = 8;
    const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
    const ATTACH_TYPE_CGROUP_DEVICE: u32 = 6;
    const ALLOW_MULTI: u32 = 2;
    #[repr(C)]
    struct Load {
        program_type: u32,
        count: u32,
        instructions: u64,
        license: u64,
    }
    let load = Load {
        program_type: PROG_TYPE_CGROUP_DEVICE,
        count: instructions.len() as u32,
        instructions: instructions.as_ptr().expose_provenance() as u64,
        license: c"Apache-2.0".as_ptr().expose_provenance() as u64,
    };
    // SAFETY: `load` is a prefix of `union bpf_attr`, and what it points to outlives the call.
    let program = checked(unsafe { libc::syscall(libc::SYS_bpf, PROG_LOAD, &raw const load, size_of::<Load>()) })?;
    // SAFETY: The call returned a new descriptor.
    let program = unsafe { OwnedFd::from_raw_fd(program as RawFd) };
    let attach = [cgroup.as_raw_fd() as u32, program.as_raw_fd() as u32, ATTACH_TYPE_CGROUP_DEVICE, ALLOW_MULTI];
    // SAFETY: `attach` is a prefix of `union bpf_attr` and holds no pointer.
    checked(unsafe { libc::syscall(libc::SYS_bpf, PROG_ATTACH, attach.as_ptr(), size_of_val(&attach)) }).map(drop)
}
