//! How a pod resolves names.

use coracle_api::core::{PodDNSConfig, PodSpec};

use crate::check::{Checker, Omitted, Verdict, must};
use crate::rules::names::{MAX_SUBDOMAIN, at_most, dns_subdomain, is_lower_word};
use crate::rules::net::lenient_ip;

/// The limits of the C library's resolver.
const MAX_NAME_SERVERS: usize = 3;
const MAX_SEARCHES: usize = 32;
const MAX_SEARCH_LINE: usize = 2048;

pub(super) fn check_names_and_dns(spec: &PodSpec, at: &Checker) {
    at.field("dnsPolicy").one_of(&spec.dns_policy, &["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    let needed = "must be given when `dnsPolicy` is None";
    match (spec.dns_policy.as_str(), &spec.dns_config) {
        ("None", None) => at.field("dnsConfig").missing(needed),
        ("None", Some(config)) if config.nameservers.is_empty() => at.field("dnsConfig.nameservers").missing(needed),
        (_, config) => at.field("dnsConfig").nested(config, check_config),
    }
    at.field("hostAliases").each(&spec.host_aliases, |alias, at| {
        at.field("ip").check(&alias.ip, lenient_ip);
        at.field("hostnames").each(&alias.hostnames, |name, at| _ = at.check(name, dns_subdomain));
    });
}

fn check_config(config: &PodDNSConfig, at: &Checker) {
    let (servers, searches) = (at.field("nameservers"), at.field("searches"));
    if config.nameservers.len() > MAX_NAME_SERVERS {
        servers.invalid(&config.nameservers, format_args!("must not have more than {MAX_NAME_SERVERS} nameservers"));
    }
    servers.each(&config.nameservers, |server, at| _ = at.check(server, lenient_ip));
    if config.searches.len() > MAX_SEARCHES || config.searches.join(" ").len() > MAX_SEARCH_LINE {
        let most = format_args!("may have {MAX_SEARCHES} domains and {MAX_SEARCH_LINE} characters, spaces included");
        searches.invalid(Omitted, most);
    }
    searches.each(&config.searches, |domain, at| _ = at.check(domain, search_domain));
    at.field("options").each(&config.options, |option, at| _ = at.present(&option.name));
}

fn search_domain(domain: &str) -> Verdict {
    let is_label = |label: &str| is_lower_word(label.strip_prefix('_').unwrap_or(label), &['-', '_']);
    let labels = domain.strip_suffix('.').unwrap_or(domain);
    at_most(labels, MAX_SUBDOMAIN)?;
    must(domain == "." || labels.split('.').all(is_label), "must be '.' or a domain of a-z, 0-9, '-' and '_'")
}
