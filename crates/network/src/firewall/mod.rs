//! Says what to allow where another firewall would drop the pods' traffic.
//!
//! A packet has to pass every forward chain, so nothing in our own table can overrule one, and the
//! others are not ours to change.

mod legacy;

use std::convert::Infallible;
use std::io;

use crate::family::Family;
use crate::links::PREFIX;
use crate::netlink::{News, Socket};
use crate::nftables::foreign::{self, ForwardChain};
use crate::{Config, blocking};

/// Warns of each obstacle at the start, and of those that come later, as when Docker starts after us.
pub async fn warn_of_obstacles(config: &Config) -> io::Result<Infallible> {
    let monitor = Socket::netfilter()?.monitor(&[libc::NFNLGRP_NFTABLES as u32])?;
    let mut known = Vec::new();
    loop {
        let families = Vec::from_iter(config.families());
        match blocking(move || obstacles(&families)).await {
            Ok(found) => {
                found.iter().filter(|advice| !known.contains(*advice)).for_each(|advice| tracing::warn!("{advice}"));
                known = found;
            }
            Err(error) => tracing::warn!("cannot check whether another firewall drops pod traffic: {error}"),
        }
        while monitor.news(foreign::concerns_forward_chain).await? == News::Missed {}
    }
}

/// One sentence for each chain that drops by default, in a table where no rule speaks of our links.
pub fn obstacles(families: &[Family]) -> io::Result<Vec<String>> {
    let chains = foreign::forward_chains(&Socket::netfilter()?, PREFIX)?.into_iter();
    let closed =
        chains.filter(|it| it.is_closed && !it.has_mention && it.family.is_none_or(|it| families.contains(&it)));
    let mut found = Vec::from_iter(closed.map(|chain| advice_on(&chain)));
    for &family in families {
        if legacy::drops_forwarded(family, PREFIX)? {
            found.push(advice_on_iptables(family, "-legacy"));
        }
    }
    Ok(found)
}

fn advice_on(ForwardChain { family, table, name, .. }: &ForwardChain) -> String {
    let kind = match (family, table.as_str(), name.as_str()) {
        (Some(family), "filter", "FORWARD") => return advice_on_iptables(*family, ""),
        (_, "firewalld", _) => {
            let add = format!("firewall-cmd --permanent --zone=trusted --add-interface={PREFIX}+");
            return advice("firewalld", [add, "firewall-cmd --reload".into()]);
        }
        (Some(Family::V4), ..) => "ip",
        (Some(Family::V6), ..) => "ip6",
        (None, ..) => "inet",
    };
    let chain = format!("{kind} {table} {name}");
    let allow = |link| format!("nft insert rule {chain} {link} '\"{PREFIX}*\"' accept");
    advice(&format!("the nftables chain {chain}"), ["iifname", "oifname"].map(allow))
}

fn advice_on_iptables(family: Family, variant: &str) -> String {
    let program = format!("{}{variant}", if family == Family::V4 { "iptables" } else { "ip6tables" });
    let allow = |link| format!("{program} -I FORWARD {link} {PREFIX}+ -j ACCEPT");
    advice(&format!("the FORWARD chain of {program}, as Docker and ufw set it up,"), ["-i", "-o"].map(allow))
}

fn advice(culprit: &str, commands: [String; 2]) -> String {
    format!("{culprit} drops the traffic of pods. To allow it, run: {}", commands.join(" && "))
}
