//! What the node's administrator lets pods ask for: further sysctls, and other runtimes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use coracle_api::core::{NodeRuntimeHandler, NodeRuntimeHandlerFeatures, Pod};
use coracle_api::names::is_dns_label;
use coracle_runtime::Features;

/// Those that cannot affect another pod or the host.
const SAFE_SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];
const NAMESPACED_SYSCTLS: [&str; 5] = ["kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue.", "net."];

/// The handler, and the word in place of a program, that means no other runtime.
const OWN_RUNTIME: &str = "coracle";
/// Only these are looked for by a handler's name, or whoever may create a RuntimeClass could run any program as root.
/// The network stack of runsc would take the pod's address for one run of one container.
const KNOWN_RUNTIMES: [(&str, &str); 3] = [("crun", "crun"), ("runc", "runc"), ("runsc", "runsc --network=host")];

#[derive(Clone, Debug, Default)]
pub struct ContainerPolicy {
    /// Names, or their beginnings followed by `*`.
    unsafe_sysctls: Vec<String>,
    /// An OCI runtime with its flags, or nothing for the node's own.
    handlers: BTreeMap<String, Vec<String>>,
}

impl ContainerPolicy {
    /// Each of `handlers` is `NAME=PROGRAM`, with flags after spaces.
    pub fn new(unsafe_sysctls: &[String], handlers: &[String]) -> Result<Self, String> {
        let mut policy = Self::default();
        for pattern in unsafe_sysctls.iter().map(|pattern| pattern.replace('/', ".")) {
            let is_namespaced = NAMESPACED_SYSCTLS.iter().any(|group| pattern.starts_with(group));
            if !is_namespaced || pattern.strip_suffix('*').unwrap_or(&pattern).contains('*') {
                let groups = NAMESPACED_SYSCTLS.join("*, ");
                return Err(format!("the sysctl {pattern:?} cannot be allowed: a pod has its own only of {groups}*"));
            }
            policy.unsafe_sysctls.push(pattern);
        }
        policy
            .handlers
            .extend(KNOWN_RUNTIMES.iter().filter_map(|(name, words)| Some((name.to_string(), command(words).ok()?))));
        for handler in handlers {
            let (name, words) = handler.split_once('=').filter(|(name, _)| is_dns_label(name)).ok_or_else(|| {
                format!("the runtime handler {handler:?} is not NAME=PROGRAM with a DNS label as its name")
            })?;
            policy.handlers.insert(name.into(), if words == OWN_RUNTIME { Vec::new() } else { command(words)? });
        }
        Ok(policy)
    }

    /// The reason and the message with which a pod fails that sets a sysctl which is not allowed.
    pub(crate) fn refusal(&self, pod: &Pod) -> Option<(String, String)> {
        let is_allowed = |name: &str| {
            let matches = |pattern: &str| pattern.strip_suffix('*').map_or(name == pattern, |it| name.starts_with(it));
            SAFE_SYSCTLS.contains(&name) || self.unsafe_sysctls.iter().any(|pattern| matches(pattern))
        };
        let mut sysctls = pod.spec.security_context.iter().flat_map(|context| &context.sysctls);
        let name = &sysctls.find(|sysctl| !is_allowed(&sysctl.name.replace('/', ".")))?.name;
        let message = format!("forbidden sysctl: {name:?} not allowlisted (see --allowed-unsafe-sysctls)");
        Some(("SysctlForbidden".into(), message))
    }

    /// The OCI runtime of a RuntimeClass's handler, which is empty for the node's own.
    pub(crate) fn oci_runtime(&self, handler: &str) -> Result<Vec<String>, String> {
        let known = self.handlers.get(handler).cloned().or((handler == OWN_RUNTIME).then(Vec::new));
        known.ok_or_else(|| format!("no runtime for {handler:?} is configured (see --runtime-handler)"))
    }

    /// For the Node's status. The one without a name is the default.
    pub(crate) fn handlers(&self, host: Features) -> Vec<NodeRuntimeHandler> {
        let mut all = BTreeMap::from([("", true), (OWN_RUNTIME, true)]);
        all.extend(self.handlers.iter().map(|(name, command)| (name.as_str(), command.is_empty())));
        let describe = |(name, is_own): (&str, bool)| {
            let user_namespaces = Some(is_own && host.user_namespaces);
            let features = NodeRuntimeHandlerFeatures { recursive_read_only_mounts: Some(true), user_namespaces };
            NodeRuntimeHandler { name: name.into(), features: Some(Box::new(features)) }
        };
        all.into_iter().map(describe).collect()
    }
}

/// Supervisors have no `PATH`, so the program gets its whole path.
fn command(words: &str) -> Result<Vec<String>, String> {
    let mut words = words.split_whitespace().map(String::from);
    let program = words.next().unwrap_or_default();
    let folders = match program.contains('/') {
        true => vec![PathBuf::new()],
        false => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
    };
    let found = folders.iter().map(|folder| folder.join(&program)).find(|path| path.is_file());
    let path = found.and_then(|path| std::path::absolute(path).ok()?.into_os_string().into_string().ok());
    Ok([path.ok_or_else(|| format!("cannot find the OCI runtime {program:?}"))?].into_iter().chain(words).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pod;

    #[test]
    fn a_sysctl_is_safe_or_allowed_by_name_or_by_its_beginning() {
        let policy = ContainerPolicy::new(&["kernel.msg*".into(), "net/core/somaxconn".into()], &[]).unwrap();
        for (name, allowed) in [
            ("net/ipv4/tcp_syncookies", true),
            ("kernel.msgmax", true),
            ("net.core.somaxconn", true),
            ("net.core.somaxconn2", false),
            ("kernel.shmmax", false),
        ] {
            let refusal = policy.refusal(&pod(&format!("securityContext: {{sysctls: [{{name: {name}}}]}}")));
            assert_eq!(refusal.is_none(), allowed, "{name}");
        }
        for pattern in ["*", "kernel.*", "vm.swappiness", "net.*.rp_filter"] {
            assert!(ContainerPolicy::new(&[pattern.into()], &[]).is_err(), "{pattern}");
        }
    }

    #[test]
    fn a_handler_runs_only_the_program_that_it_was_given() {
        let policy = ContainerPolicy::new(&[], &["box=/bin/sh --fast".into(), "nvidia=coracle".into()]).unwrap();
        assert_eq!(policy.oci_runtime("box").unwrap(), ["/bin/sh", "--fast"]);
        assert_eq!(["nvidia", "coracle"].map(|name| policy.oci_runtime(name).unwrap().len()), [0, 0]);
        assert!(policy.oci_runtime("sh").is_err());
        for handler in ["box", "box=", "box=/missing", "a/b=sh"] {
            assert!(ContainerPolicy::new(&[], &[handler.into()]).is_err(), "{handler}");
        }
    }
}
