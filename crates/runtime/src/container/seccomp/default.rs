//! The `RuntimeDefault` profile. It allows the calls that containerd's does, since images are tested against that.

use rustix::thread::CapabilitySet;

use super::profile::{Action, Condition, Profile, Rule};

const FOR_EVERYONE: &str = include_str!("allowed.txt");

const WITH_CAPABILITY: [(CapabilitySet, &str); 14] = [
    (CapabilitySet::BPF, "bpf"),
    (CapabilitySet::DAC_READ_SEARCH, "open_by_handle_at"),
    (CapabilitySet::PERFMON, "perf_event_open"),
    (
        CapabilitySet::SYS_ADMIN,
        "clone clone3 setns unshare sethostname setdomainname \
         mount umount umount2 mount_setattr move_mount open_tree fsopen fspick fsconfig fsmount quotactl quotactl_fd \
         bpf perf_event_open syslog fanotify_init lookup_dcookie",
    ),
    (CapabilitySet::SYS_BOOT, "reboot"),
    (CapabilitySet::SYS_CHROOT, "chroot"),
    (CapabilitySet::SYS_MODULE, "init_module finit_module delete_module"),
    (CapabilitySet::SYS_NICE, "mbind get_mempolicy set_mempolicy set_mempolicy_home_node"),
    (CapabilitySet::SYS_PACCT, "acct"),
    (CapabilitySet::SYS_PTRACE, "kcmp pidfd_getfd process_madvise"),
    (CapabilitySet::SYS_RAWIO, "ioperm iopl"),
    (CapabilitySet::SYS_TIME, "clock_settime clock_settime64 settimeofday stime"),
    (CapabilitySet::SYS_TTY_CONFIG, "vhangup"),
    (CapabilitySet::SYSLOG, "syslog"),
];

/// Linux and 32-bit Linux, each also with the version numbers of 2.6, and the query.
const PERSONALITIES: [u32; 5] = [0, 8, 0x2_0000, 0x2_0008, u32::MAX];

const NEW_NAMESPACES: i32 = libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWUTS;
const CLONE_FLAGS_ARGUMENT: u8 = if cfg!(target_arch = "s390x") { 1 } else { 0 };

const REFUSED_FAMILIES: [i32; 2] = [libc::AF_ALG, libc::AF_VSOCK];
/// More than Linux has.
const FAMILIES: i32 = 64;

/// The same for libseccomp, in which one rule cannot make an exception from another.
pub fn without_exceptions(capabilities: CapabilitySet) -> Profile {
    let mut profile = profile(capabilities);
    profile.syscalls.iter_mut().for_each(|rule| rule.names.retain(|name| name != "socket"));
    profile.syscalls.retain(|rule| !rule.names.is_empty());
    let allow = |family| Rule::new("socket", Action::Allow, vec![Condition::masked(0, u32::MAX, family as u32)]);
    profile.syscalls.extend((0..FAMILIES).filter(|family| !REFUSED_FAMILIES.contains(family)).map(allow));
    profile
}

pub fn profile(capabilities: CapabilitySet) -> Profile {
    let common = FOR_EVERYONE.lines().filter(|line| !line.starts_with('#') && !line.is_empty());
    let earned = WITH_CAPABILITY.into_iter().filter(|(one, _)| capabilities.contains(*one)).map(|(_, names)| names);
    let mut rules: Vec<_> = common.chain(earned).map(|names| Rule::new(names, Action::Allow, Vec::new())).collect();

    // These arguments are `int`s, so whatever their upper halves hold must not matter.
    let first_is = |value| vec![Condition::masked(0, u32::MAX, value)];
    rules.extend(PERSONALITIES.map(|persona| Rule::new("personality", Action::Allow, first_is(persona))));
    // `socketcall` hides the family, and many 32-bit programs have no other way to a socket, so it stays open.
    for family in REFUSED_FAMILIES {
        let mut refusal = Rule::new("socket", Action::Errno, first_is(family as u32));
        refusal.direct_only = true;
        rules.push(refusal);
    }

    if !capabilities.contains(CapabilitySet::SYS_ADMIN) {
        let no_namespace = Condition::masked(CLONE_FLAGS_ARGUMENT, NEW_NAMESPACES as u32, 0);
        rules.push(Rule::new("clone", Action::Allow, vec![no_namespace]));
        // A filter cannot see its flags. This answer makes C libraries use `clone`.
        let mut clone3 = Rule::new("clone3", Action::Errno, Vec::new());
        clone3.errno_ret = Some(libc::ENOSYS as u16);
        rules.push(clone3);
    }
    Profile {
        default_action: Action::Errno,
        default_errno_ret: None,
        architectures: vec!["SCMP_ARCH_X86".into(), "SCMP_ARCH_ARM".into()],
        arch_map: Vec::new(),
        flags: None,
        syscalls: rules,
    }
}
