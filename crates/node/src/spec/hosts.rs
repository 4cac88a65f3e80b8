//! A pod's host name and its `/etc/hosts`.

use coracle_api::core::Pod;

use crate::Config;

const LONGEST_LABEL: usize = 63;
const LONGEST_KERNEL_NAME: usize = 64;
const LOOPBACK: &str = "127.0.0.1\tlocalhost
::1\tlocalhost ip6-localhost ip6-loopback
fe00::0\tip6-localnet
fe00::0\tip6-mcastprefix
fe00::1\tip6-allnodes
fe00::2\tip6-allrouters";

fn short_name(pod: &Pod) -> &str {
    let name = if pod.spec.hostname.is_empty() { &pod.metadata.name } else { &pod.spec.hostname };
    let name = pod.spec.hostname_override.as_ref().unwrap_or(name);
    name[..name.floor_char_boundary(LONGEST_LABEL)].trim_end_matches(['-', '.'])
}

fn full_name(pod: &Pod, config: &Config) -> Option<String> {
    let subdomain = Some(&pod.spec.subdomain).filter(|subdomain| !subdomain.is_empty())?;
    Some(format!("{}.{subdomain}.{}.svc.{}", short_name(pod), pod.metadata.namespace, config.cluster_domain))
}

/// What `hostname` prints in the pod.
pub fn kernel_name(pod: &Pod, config: &Config) -> Result<String, String> {
    match full_name(pod, config).filter(|_| pod.spec.set_hostname_as_fqdn == Some(true)) {
        Some(name) if name.len() > LONGEST_KERNEL_NAME => {
            Err(format!("the FQDN {name} is too long for a host name ({LONGEST_KERNEL_NAME} characters at most)"))
        }
        Some(name) => Ok(name),
        None => Ok(short_name(pod).to_owned()),
    }
}

/// A pod on the host's network starts from the host's own file. Programs look for the first line.
pub fn hosts_file(pod: &Pod, config: &Config, hosts_own: impl FnOnce() -> String) -> String {
    let mut lines = if pod.spec.host_network {
        vec!["# Kubernetes-managed hosts file (host network).".into(), hosts_own()]
    } else {
        let names = full_name(pod, config).map(|name| name + "\t").unwrap_or_default() + short_name(pod);
        let own = pod.status.pod_ips.iter().map(|address| format!("{}\t{names}", address.ip));
        ["# Kubernetes-managed hosts file.".into(), LOOPBACK.into()].into_iter().chain(own).collect()
    };
    if !pod.spec.host_aliases.is_empty() {
        lines.push("\n# Entries added by HostAliases.".into());
        lines.extend(pod.spec.host_aliases.iter().map(|alias| format!("{}\t{}", alias.ip, alias.hostnames.join("\t"))));
    }
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{config, parse, pod};

    #[test]
    fn the_host_name_follows_hostname_and_subdomain() {
        let long = "a".repeat(62);
        for (spec, expected) in [
            ("", Some("web")),
            ("hostname: h, subdomain: s", Some("h")),
            ("subdomain: s, setHostnameAsFQDN: true", Some("web.s.ns.svc.cluster.local")),
            (&format!("hostname: {long}-b"), Some(&long)),
            (&format!("subdomain: {long}, setHostnameAsFQDN: true"), None),
        ] {
            assert_eq!(kernel_name(&pod(spec), &config()).ok().as_deref(), expected, "{spec}");
        }
    }

    #[test]
    fn the_hosts_file_ends_with_the_pod_and_its_aliases() {
        let mut pod = pod("subdomain: s, hostAliases: [{ip: 10.1.1.1, hostnames: [a, b]}]");
        pod.status = parse("podIPs: [{ip: 10.244.0.2}]");
        let end = "10.244.0.2\tweb.s.ns.svc.cluster.local\tweb\n\n# Entries added by HostAliases.\n10.1.1.1\ta\tb\n";
        assert!(hosts_file(&pod, &config(), String::new).ends_with(end));
    }
}
