//! Filters of system calls: from a container's setting to a program that the kernel runs.

mod abi;
mod bpf;
mod compile;
mod default;
mod describe;
mod profile;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};

use self::bpf::Instruction;
use self::profile::Profile;
use crate::{Seccomp, Security, sys};

const MOST_PROFILE_BYTES: u64 = 1 << 20;

/// Compiled once, at the container's start, so that an exec gets the same one whatever becomes of the file.
#[derive(Serialize, Deserialize)]
pub struct Filter {
    program: Vec<Instruction>,
    flags: u32,
}

impl Filter {
    /// The filter of a container with these capabilities, if it has one. The host's files must be in reach.
    pub fn of(security: &Security, capabilities: CapabilitySet) -> Result<Option<Self>> {
        match &security.seccomp {
            _ if security.privileged => Ok(None),
            Seccomp::Unconfined => Ok(None),
            Seccomp::RuntimeDefault => Self::compile(&default::profile(capabilities), capabilities).map(Some),
            Seccomp::Localhost { folder, path } => read(folder, path)
                .and_then(|profile| Self::compile(&profile, capabilities).map(Some))
                .with_context(|| format!("cannot use the seccomp profile {:?}", folder.join(path))),
        }
    }

    fn compile(profile: &Profile, capabilities: CapabilitySet) -> Result<Self> {
        Ok(Self { program: compile::program(profile, capabilities)?, flags: profile.flag_bits() })
    }

    /// Binds this process and all that it starts. It takes `CAP_SYS_ADMIN` or `no_new_privs`.
    pub fn load(&self) -> Result<()> {
        let program: Vec<_> = self.program.iter().map(Into::into).collect();
        sys::load_seccomp_filter(&program, self.flags).context("cannot load the seccomp filter")
    }
}

/// The same filter as an OCI runtime takes it.
pub fn description(security: &Security, capabilities: CapabilitySet) -> Result<Option<serde_json::Value>> {
    let profile = match &security.seccomp {
        _ if security.privileged => return Ok(None),
        Seccomp::Unconfined => return Ok(None),
        Seccomp::RuntimeDefault => default::without_exceptions(capabilities),
        Seccomp::Localhost { folder, path } => read(folder, path)?,
    };
    describe::describe(&profile, capabilities).map(Some)
}

fn read(folder: &Path, path: &Path) -> Result<Profile> {
    let folder = File::open(folder)?;
    // Opening a pipe would otherwise wait for a writer.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = match rustix::fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::BENEATH) {
        Err(rustix::io::Errno::XDEV) => bail!("its path leaves the folder of profiles"),
        opened => File::from(opened?),
    };
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(metadata.len() <= MOST_PROFILE_BYTES, "it is larger than {MOST_PROFILE_BYTES} bytes");
    Ok(serde_json::from_reader(std::io::BufReader::new(file.take(MOST_PROFILE_BYTES)))?)
}
