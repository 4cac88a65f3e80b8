//! The last steps before a program runs, shared by a container's first process and every exec.

use std::convert::Infallible;
use std::ffi::CString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::identity::Identity;
use super::seccomp::Filter;
use super::{Stdio, capabilities, mounting};
use crate::labels::Labels;
use crate::users::IdRange;
use crate::{ContainerConfig, Security, sys};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Settled once, at the container's start, so that it cannot gain anything by rewriting its `/etc/passwd`.
#[derive(Serialize, Deserialize)]
pub struct Process {
    pub identity: Identity,
    pub working_dir: PathBuf,
    pub oom_score_adj: i32,
    /// That of its user namespace, if it has one.
    pub id_range: Option<IdRange>,
    pub privileges: Privileges,
    environment: Environment,
}

/// A process that has given up all that its program is not to have.
pub struct Confined(Environment);

/// What a process may ask of the kernel.
#[derive(Serialize, Deserialize)]
pub struct Privileges {
    capabilities: u64,
    no_new_privileges: bool,
    filter: Option<Filter>,
    pub labels: Labels,
}

impl Privileges {
    pub fn none() -> Self {
        Self { capabilities: 0, no_new_privileges: true, filter: None, labels: Labels::default() }
    }

    /// The host's files must be in reach.
    pub fn resolve(security: &Security) -> Result<Self> {
        let capabilities = capabilities::resolve(security, capabilities::available()?)?;
        let filter = Filter::of(security, capabilities)?;
        let (no_new_privileges, labels) = (security.no_new_privileges, Labels::of(security));
        Ok(Self { capabilities: capabilities.bits(), no_new_privileges, filter, labels })
    }
}

impl Process {
    pub fn resolve(config: &ContainerConfig, privileges: Privileges, id_range: Option<IdRange>) -> Result<Self> {
        let identity = Identity::look_up(&config.user)?;
        if let Some(range) = id_range {
            identity.groups.iter().try_for_each(|group| range.on_host(*group).map(drop))?;
        }
        let mut environment = Environment::from_last_values(&config.env);
        environment.default_to("PATH", DEFAULT_PATH);
        environment.default_to("HOSTNAME", &rustix::system::uname().nodename().to_string_lossy());
        environment.default_to("HOME", &identity.home);
        Ok(Self {
            identity,
            working_dir: Path::new("/").join(&config.working_dir),
            oom_score_adj: config.oom_score_adj,
            id_range,
            privileges,
            environment,
        })
    }

    pub fn uid_on_host(&self) -> Result<u32> {
        self.id_range.map_or(Ok(self.identity.uid), |range| range.on_host(self.identity.uid))
    }

    pub fn capabilities(&self) -> CapabilitySet {
        CapabilitySet::from_bits_retain(self.privileges.capabilities)
    }

    /// The same process as an OCI runtime takes it.
    pub fn describe(&self, command: &[String], terminal: bool) -> Value {
        let (Self { identity, privileges, .. }, mut environment) = (self, self.environment.clone());
        if terminal {
            environment.default_to("TERM", "xterm");
        }
        let held: Vec<_> = self.capabilities().iter_names().map(|(name, _)| format!("CAP_{name}")).collect();
        json!({
            "terminal": terminal,
            "user": {"uid": identity.uid, "gid": identity.gid, "additionalGids": identity.groups},
            "args": command,
            "env": environment.0.iter().map(|(name, value)| format!("{name}={value}")).collect::<Value>(),
            "cwd": self.working_dir,
            "capabilities": {"bounding": held, "effective": held, "permitted": held},
            "noNewPrivileges": privileges.no_new_privileges,
            "apparmorProfile": privileges.labels.app_armor,
            "selinuxLabel": privileges.labels.se_linux,
        })
    }

    pub fn confine(mut self, stdio: &Stdio) -> Result<Confined> {
        if matches!(stdio, Stdio::Terminal) {
            self.environment.default_to("TERM", "xterm");
        }
        mounting::open(&self.working_dir, OFlags::PATH | OFlags::DIRECTORY)
            .and_then(rustix::process::fchdir)
            .with_context(|| format!("cannot enter the working directory {}", self.working_dir.display()))?;
        rustix::process::umask(Mode::WGRP | Mode::WOTH);
        thread::disable_transparent_huge_pages(false)?;
        sys::reset_signals();
        drop_privileges(&self.identity, &self.privileges)?;
        Ok(Confined(self.environment))
    }
}

impl Confined {
    pub fn execute(&self, command: &[String]) -> Result<Infallible> {
        let program = command.first().context("no command was given")?;
        let arguments: Vec<_> = command
            .iter()
            .map(|argument| CString::new(argument.as_str()).context("the command holds a NUL byte"))
            .collect::<Result<_>>()?;
        let environment = self.0.entries()?;
        let attempt = |path: &str| Ok::<_, anyhow::Error>(sys::execute(&CString::new(path)?, &arguments, &environment));
        if program.contains('/') {
            bail!("exec: {program:?}: {}", attempt(program)?);
        }
        let mut refusal = None;
        for folder in self.0.get("PATH").unwrap_or_default().split(':').filter(|folder| !folder.is_empty()) {
            let path = format!("{folder}/{program}");
            if Path::new(&path).is_file() {
                refusal = refusal.or(Some(attempt(&path)?));
            }
        }
        match refusal {
            Some(error) => bail!("exec: {program:?}: {error}"),
            None => bail!("exec: {program:?}: executable file not found in $PATH"),
        }
    }
}

pub fn drop_privileges(identity: &Identity, privileges: &Privileges) -> Result<()> {
    let keep = CapabilitySet::from_bits_retain(privileges.capabilities);
    sys::leave_session_keyring().context("cannot make a session keyring")?;
    if privileges.no_new_privileges {
        thread::set_no_new_privs(true)?;
    }
    let unwanted =
        (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)).filter(|one| !keep.contains(*one));
    for capability in unwanted {
        match thread::remove_capability_from_bounding_set(capability) {
            // This is past the last one that the kernel knows.
            Err(rustix::io::Errno::INVAL) => break,
            outcome => outcome.context("cannot drop capabilities")?,
        }
    }
    thread::set_keep_capabilities(true)?;
    let (uid, gid) = (Uid::from_raw(identity.uid), Gid::from_raw(identity.gid));
    let groups: Vec<Gid> = identity.groups.iter().copied().map(Gid::from_raw).collect();
    thread::set_thread_groups(&groups).context("cannot set the supplemental groups")?;
    thread::set_thread_res_gid(gid, gid, gid).context("cannot set the group")?;
    thread::set_thread_res_uid(uid, uid, uid).context("cannot set the user")?;
    sys::stay_untraceable()?;
    match &privileges.filter {
        None => hold_only(keep),
        // The later a filter is loaded, the fewer of the runtime's own calls it has to allow.
        Some(filter) if privileges.no_new_privileges => hold_only(keep).and_then(|()| filter.load()),
        Some(filter) => {
            hold_only(keep | CapabilitySet::SYS_ADMIN)?;
            filter.load()?;
            hold_only(keep).context("the seccomp profile must allow capset, unless privilege escalation is forbidden")
        }
    }
}

fn hold_only(set: CapabilitySet) -> Result<()> {
    let sets = CapabilitySets { effective: set, permitted: set, inheritable: CapabilitySet::empty() };
    thread::set_capabilities(None, sets).context("cannot set the capabilities")
}

/// Lowering the score takes `CAP_SYS_RESOURCE`. Without that, the process keeps the one it has.
pub fn adjust_oom_score(score: i32) -> Result<()> {
    match std::fs::write("/proc/self/oom_score_adj", score.clamp(-1000, 1000).to_string()) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        outcome => outcome.context("cannot set the OOM score"),
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Environment(Vec<(String, String)>);

impl Environment {
    fn from_last_values(variables: &[(String, String)]) -> Self {
        let mut seen = std::collections::BTreeSet::new();
        let mut unique: Vec<_> = variables.iter().rev().filter(|(name, _)| seen.insert(name)).cloned().collect();
        unique.reverse();
        Self(unique)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    fn default_to(&mut self, name: &str, value: &str) {
        if self.get(name).is_none() {
            self.0.push((name.into(), value.into()));
        }
    }

    /// The error leaves the value out, since it may be a secret.
    fn entries(&self) -> Result<Vec<CString>> {
        let entry = |(name, value): &(String, String)| {
            CString::new(format!("{name}={value}"))
                .ok()
                .with_context(|| format!("the variable {name:?} holds a NUL byte"))
        };
        self.0.iter().map(entry).collect()
    }
}
