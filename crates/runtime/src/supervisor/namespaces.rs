//! Moves a supervisor into its pod's network, IPC and UTS namespaces.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result, bail, ensure};
use rustix::thread::{ThreadNameSpaceType, UnshareFlags, move_into_thread_name_spaces};

use super::child::{Child, Placement};
use super::sysctl;
use crate::channel::wait_readable;
use crate::sys::{self, SingleThreaded};
use crate::users::{self, IdRange, UserNamespace};
use crate::{PidNamespace, SandboxConfig};

/// With `ids` they belong to a new user namespace, which is given. The supervisor stays in the host's.
pub fn enter(
    process: SingleThreaded,
    supervisor: BorrowedFd<'_>,
    config: &SandboxConfig,
    ids: Option<IdRange>,
) -> Result<Option<UserNamespace>> {
    let mut namespaces = UnshareFlags::empty();
    namespaces.set(UnshareFlags::NEWNET | UnshareFlags::NEWUTS, !config.host_network);
    namespaces.set(UnshareFlags::NEWIPC, !config.host_ipc);
    if !config.user_namespace {
        sys::unshare(namespaces).context("cannot make the pod's namespaces")?;
        return furnish(config).map(|()| None);
    }
    let shares_host = config.host_network || config.host_ipc || config.pid_namespace == PidNamespace::Host;
    ensure!(!shares_host, "a pod with a user namespace cannot share the host's network, IPC or processes");
    ensure!(config.oci_runtime.is_empty(), "a pod with a user namespace cannot use an OCI runtime");
    let helper = |namespaces| Placement { cgroup: None, beside: supervisor, namespaces };
    let users = found(process, &helper(namespaces | UnshareFlags::NEWUSER), ids.context("the pod has no ids")?)
        .context("cannot make the pod's user namespace")?;
    // Some settings are open only to the namespace's own root, and some hold ids.
    let mut root = Child::spawn(process, &helper(UnshareFlags::empty()), vec![users.as_fd()], |_| {
        users::enter(users.as_fd()).and_then(|()| furnish(config))?;
        std::process::exit(0)
    })?;
    let (furnished, code) = (root.wait_until_started(), root.reap());
    furnished?;
    ensure!(code == 0, "the set-up of the pod's namespaces ended with code {code}");
    Ok(Some(users))
}

/// Has a child born in the new namespaces, and joins all but its user namespace.
fn found(process: SingleThreaded, placement: &Placement<'_>, ids: IdRange) -> Result<UserNamespace> {
    let founder = Child::spawn(process, placement, Vec::new(), |report| {
        wait_readable(report.as_fd())?;
        bail!("the supervisor is gone")
    })?;
    let joined = ThreadNameSpaceType::NETWORK
        | ThreadNameSpaceType::HOST_NAME_AND_NIS_DOMAIN_NAME
        | ThreadNameSpaceType::INTER_PROCESS_COMMUNICATION;
    let (users, entered) =
        (UserNamespace::map(founder.pid, ids), move_into_thread_name_spaces(founder.pidfd(), joined));
    founder.signal(libc::SIGKILL);
    founder.reap();
    entered?;
    users
}

fn furnish(config: &SandboxConfig) -> Result<()> {
    if !config.host_network {
        rustix::system::sethostname(config.hostname.as_bytes())
            .with_context(|| format!("cannot set the host name {:?}", config.hostname))?;
    }
    sysctl::apply(config)
}
