//! A pod's `/etc/resolv.conf`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use coracle_api::core::Pod;

use crate::{Config, host};

const MOST_SERVERS: usize = 3;
const MOST_SEARCHES: usize = 32;

#[derive(Default)]
struct Resolver {
    servers: Vec<String>,
    searches: Vec<String>,
    options: Vec<String>,
}

/// The host's settings as `pod` can use them: systemd-resolved's address on the loopback is out of most pods' reach.
pub fn hosts_own(pod: &Pod) -> String {
    let own = host::text("/etc/resolv.conf");
    let is_local = |server: &String| server.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let is_out_of_reach = !pod.spec.host_network && Resolver::parse(&own).servers.iter().all(is_local);
    let behind = is_out_of_reach.then(|| host::text("/run/systemd/resolve/resolv.conf"));
    behind.filter(|text| !text.is_empty()).unwrap_or(own)
}

pub fn resolv_conf(pod: &Pod, config: &Config, hosts_own: &str) -> String {
    let host = Resolver::parse(hosts_own);
    let mut resolver = match (pod.spec.dns_policy.as_str(), pod.spec.host_network) {
        ("None", _) => Resolver::default(),
        ("Default", _) | ("ClusterFirst", true) => host,
        _ => {
            let domain = &config.cluster_domain;
            let own = [format!("{}.svc.{domain}", pod.metadata.namespace), format!("svc.{domain}"), domain.clone()];
            Resolver {
                servers: vec![config.dns_address.to_string()],
                searches: own.into_iter().chain(host.searches).collect(),
                options: vec!["ndots:5".into()],
            }
        }
    };
    if let Some(added) = &pod.spec.dns_config {
        resolver.servers.extend_from_slice(&added.nameservers);
        resolver.searches.extend_from_slice(&added.searches);
        let last: BTreeMap<_, _> = added.options.iter().map(|option| (&*option.name, option)).collect();
        resolver.options.retain(|old| !old.split(':').next().is_some_and(|name| last.contains_key(name)));
        for option in added.options.iter().filter(|option| std::ptr::eq(last[&*option.name], *option)) {
            resolver.options.push(match option.value.as_deref() {
                None | Some("") => option.name.clone(),
                Some(value) => format!("{}:{value}", option.name),
            });
        }
    }
    resolver.render()
}

impl Resolver {
    fn parse(text: &str) -> Self {
        let mut resolver = Self::default();
        for mut words in text.lines().map(str::split_whitespace) {
            match words.next() {
                Some("nameserver") => resolver.servers.extend(words.next().map(String::from)),
                Some("options") => resolver.options.extend(words.map(String::from)),
                Some("search") => {
                    let domains = words.map(|domain| domain.trim_end_matches('.'));
                    resolver.searches = domains.filter(|domain| !domain.is_empty()).map(String::from).collect();
                }
                _ => {}
            }
        }
        resolver
    }

    fn render(&self) -> String {
        let line = |keyword: &str, words: &[&str]| match words {
            [] => String::new(),
            _ => format!("{keyword} {}\n", words.join(" ")),
        };
        let mut text = line("search", &distinct(&self.searches, MOST_SEARCHES));
        text.extend(distinct(&self.servers, MOST_SERVERS).into_iter().map(|server| line("nameserver", &[server])));
        text + &line("options", &self.options.iter().map(String::as_str).collect::<Vec<_>>())
    }
}

fn distinct(words: &[String], most: usize) -> Vec<&str> {
    let firsts = words.iter().enumerate().filter(|(index, word)| !words[..*index].contains(word));
    firsts.map(|(_, word)| word.as_str()).take(most).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{config, pod};

    #[test]
    fn the_policy_picks_the_settings_and_dns_config_adds_to_them() {
        let host = "# comment\nnameserver 10.0.0.53\nsearch old\nsearch lan. .\noptions edns0";
        let cluster = "search ns.svc.cluster.local svc.cluster.local cluster.local lan\nnameserver 10.96.0.10\n";
        let like_host = "search lan\nnameserver 10.0.0.53\noptions edns0\n";
        for (spec, expected) in [
            ("dnsPolicy: ClusterFirst", &*format!("{cluster}options ndots:5\n")),
            ("dnsPolicy: ClusterFirstWithHostNet, hostNetwork: true", &format!("{cluster}options ndots:5\n")),
            ("dnsPolicy: ClusterFirst, hostNetwork: true", like_host),
            ("dnsPolicy: Default", like_host),
            ("dnsPolicy: None, dnsConfig: {nameservers: [10.9.9.9]}", "nameserver 10.9.9.9\n"),
            (
                "dnsPolicy: ClusterFirst, dnsConfig: {searches: [lan], options: [{name: ndots, value: '2'}, {name: x}]}",
                &format!("{cluster}options ndots:2 x\n"),
            ),
        ] {
            assert_eq!(resolv_conf(&pod(spec), &config(), host), expected, "{spec}");
        }
    }
}
