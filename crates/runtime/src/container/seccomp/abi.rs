//! The ways in which a program can call this machine's kernel. Each has its own numbers for the calls.

use anyhow::{Result, bail};

use super::profile::Condition;

/// No ordinary call has a number as high as those that are private to 32-bit Arm.
pub const ARM_PRIVATE: u32 = 0xf_0000;
/// Numbers from here on belong to x32, which the kernel reports as x86-64.
pub const X32: u32 = 0x4000_0000;

const WIDE: u32 = 1 << 31;
const LITTLE_ENDIAN: u32 = if cfg!(target_endian = "little") { 1 << 30 } else { 0 };

pub struct Abi {
    /// As profiles spell it.
    pub name: &'static str,
    /// The kernel's `AUDIT_ARCH` value: an ELF machine and two flags.
    pub id: u32,
    pub number: fn(&str) -> Option<u32>,
}

impl Abi {
    pub fn has_wide_arguments(&self) -> bool {
        self.id & WIDE != 0
    }
}

pub struct Machine {
    /// As Docker's profiles spell it.
    pub name: &'static str,
    pub native: Abi,
    /// That of 32-bit programs.
    pub narrow: Option<Abi>,
}

impl Machine {
    pub fn this() -> Result<Self> {
        let x86 = Abi { name: "SCMP_ARCH_X86", id: 3 | LITTLE_ENDIAN, number: tables::x86 };
        let arm = Abi { name: "SCMP_ARCH_ARM", id: 40 | LITTLE_ENDIAN, number: arm_number };
        let (name, abi, elf_machine, narrow) = match std::env::consts::ARCH {
            "x86_64" => ("amd64", "SCMP_ARCH_X86_64", 62, Some(x86)),
            "aarch64" => ("arm64", "SCMP_ARCH_AARCH64", 183, Some(arm)),
            "riscv64" => ("riscv64", "SCMP_ARCH_RISCV64", 243, None),
            "loongarch64" => ("loong64", "SCMP_ARCH_LOONGARCH64", 258, None),
            "powerpc64" => ("ppc64le", "SCMP_ARCH_PPC64LE", 21, None),
            "s390x" => ("s390x", "SCMP_ARCH_S390X", 22, None),
            other => bail!("seccomp is not supported on {other}"),
        };
        let native = Abi { name: abi, id: elf_machine | WIDE | LITTLE_ENDIAN, number: tables::native };
        Ok(Self { name, native, narrow })
    }
}

#[cfg(not(any(target_arch = "powerpc64", target_arch = "s390x")))]
mod tables {
    pub fn native(name: &str) -> Option<u32> {
        let name = if cfg!(target_arch = "aarch64") && name == "newfstatat" { "fstatat" } else { name };
        name.parse().ok().map(|call: syscalls::Sysno| call as u32)
    }

    pub fn x86(name: &str) -> Option<u32> {
        name.parse().ok().map(|call: syscalls::x86::Sysno| call as u32)
    }

    pub fn arm(name: &str) -> Option<u32> {
        name.parse().ok().map(|call: syscalls::arm::Sysno| call as u32)
    }
}

/// Here `syscalls` needs a nightly compiler. The other crate does not serve everywhere, since it renames 32-bit calls.
#[cfg(any(target_arch = "powerpc64", target_arch = "s390x"))]
mod tables {
    pub use self::{foreign as arm, foreign as x86};

    pub fn native(name: &str) -> Option<u32> {
        (0..1024).find(|&number| syscall_numbers::native::sys_call_name(number.into()) == Some(name))
    }

    pub fn foreign(_: &str) -> Option<u32> {
        None
    }
}

fn arm_number(name: &str) -> Option<u32> {
    let private = || Some(ARM_PRIVATE + place("breakpoint cacheflush usr26 usr32 set_tls get_tls", name)?);
    tables::arm(name).or_else(private)
}

/// The call through which some ABIs also offer this one, and how its first argument selects it.
pub fn multiplexer(name: &str) -> Option<(&'static str, Condition)> {
    const SOCKETCALL: &str = "socket bind connect listen accept getsockname getpeername socketpair send recv sendto \
        recvfrom shutdown setsockopt getsockopt sendmsg recvmsg accept4 recvmmsg sendmmsg";
    const GROUPS: [(&str, u32, &str); 4] = [
        ("socketcall", 0, SOCKETCALL),
        ("ipc", 0, "semop semget semctl semtimedop"),
        ("ipc", 10, "msgsnd msgrcv msgget msgctl"),
        ("ipc", 20, "shmat shmdt shmget shmctl"),
    ];
    // `ipc` keeps a version in the upper bits.
    let selector = |number| Condition::masked(0, 0xffff, number);
    GROUPS.into_iter().find_map(|(call, base, names)| Some((call, selector(base + place(names, name)?))))
}

/// Counted from one.
fn place(names: &str, name: &str) -> Option<u32> {
    names.split(' ').zip(1..).find_map(|(known, place)| (known == name).then_some(place))
}
