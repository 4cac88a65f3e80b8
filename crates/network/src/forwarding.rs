//! IP forwarding for pods, without making the host a router.
//!
//! Replies to a pod can arrive on any link, so every link has to forward. For IPv4, Coracle turns that
//! on link by link and leaves `net.ipv4.ip_forward` alone. IPv6 has only one switch for all links.
//! Coracle writes 2, which the kernel takes as "on" just as it does everybody else's 1. The settings
//! thus say who wants forwarding, through restarts and whether Docker or a VPN comes before or after
//! us, and links that are on only for our sake are closed to all other traffic.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::io::Errno;

use crate::family::Family;
use crate::links;
use crate::netlink::tolerate;

/// The setting that new links inherit.
const DEFAULT: &str = "default";
const ALL: &str = "all";
const OFF: &str = "0";
const ON_FOR_PODS: &str = "2";

const IPV4: Setting = Setting { family: Family::V4, name: "forwarding" };
const IPV6: Setting = Setting { family: Family::V6, name: "forwarding" };
const ADVERTISEMENTS: Setting = Setting { family: Family::V6, name: "accept_ra" };
const ACCEPTED_UNLESS_FORWARDING: &str = "1";
const ALWAYS_ACCEPTED: &str = "2";

/// The links from which the host, of its own accord, forwards traffic that is none of the cluster's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transit {
    pub open_by_default: bool,
    /// The links for which the opposite holds.
    pub exceptions: Vec<OsString>,
}

pub fn transit(family: Family) -> io::Result<Transit> {
    let is_open = |setting: &str| ![OFF, ON_FOR_PODS].contains(&setting);
    if family == Family::V6 {
        return Ok(Transit { open_by_default: is_open(&IPV6.read(ALL)?), exceptions: Vec::new() });
    }
    let open_by_default = is_open(&IPV4.read(DEFAULT)?);
    let differing = IPV4.of_links(is_foreign)?.into_iter().filter(|(_, setting)| is_open(setting) != open_by_default);
    Ok(Transit { open_by_default, exceptions: differing.map(|(link, _)| link).collect() })
}

/// Turns forwarding on wherever it is off. The rules for [`transit`] must be in force first.
pub fn enable(family: Family) -> io::Result<()> {
    match family {
        // Our own links are many, and have inherited the default unless that has been turned off.
        Family::V4 if IPV4.read(DEFAULT)? != OFF => IPV4.replace(is_foreign, OFF, ON_FOR_PODS),
        Family::V4 => IPV4.write(DEFAULT, ON_FOR_PODS).and_then(|()| IPV4.replace(|_| true, OFF, ON_FOR_PODS)),
        Family::V6 if IPV6.read(ALL)? != OFF => Ok(()),
        Family::V6 => {
            // Or the host would lose the default route that its router has advertised.
            ADVERTISEMENTS.replace(is_foreign, ACCEPTED_UNLESS_FORWARDING, ALWAYS_ACCEPTED)?;
            IPV6.write(ALL, ON_FOR_PODS)
        }
    }
}

/// Turns forwarding off wherever nobody else has asked for it.
pub fn restore(family: Family) -> io::Result<()> {
    match family {
        Family::V4 => IPV4.replace(|_| true, ON_FOR_PODS, OFF),
        Family::V6 if IPV6.read(ALL).is_ok_and(|setting| setting == ON_FOR_PODS) => IPV6.write(ALL, OFF),
        Family::V6 => Ok(()),
    }
}

/// Fails where the settings are read-only, as in an unprivileged container.
pub fn check_writable() -> io::Result<()> {
    fs::File::options().write(true).open(IPV4.path(DEFAULT)).map(drop)
}

fn is_foreign(link: &OsStr) -> bool {
    !link.as_bytes().starts_with(links::PREFIX.as_bytes())
}

/// A sysctl that each link has.
#[derive(Clone, Copy)]
pub struct Setting {
    pub family: Family,
    pub name: &'static str,
}

impl Setting {
    pub fn write(self, link: impl AsRef<Path>, value: &str) -> io::Result<()> {
        fs::write(self.path(link), value)
    }

    pub fn read(self, link: impl AsRef<Path>) -> io::Result<String> {
        Ok(fs::read_to_string(self.path(link))?.trim_end().to_owned())
    }

    fn replace(self, among: fn(&OsStr) -> bool, old: &str, new: &str) -> io::Result<()> {
        let mut matching = self.of_links(among)?.into_iter().filter(|(_, setting)| setting == old);
        matching.try_for_each(|(link, _)| tolerate(Errno::NOENT, self.write(link, new)))
    }

    /// The value for each chosen link, and the default.
    fn of_links(self, among: fn(&OsStr) -> bool) -> io::Result<BTreeMap<OsString, String>> {
        let mut values = BTreeMap::new();
        for entry in fs::read_dir(self.folder())? {
            let link = entry?.file_name();
            if link != ALL && among(&link) {
                // A link may vanish at any moment.
                tolerate(Errno::NOENT, self.read(&link).map(|value| drop(values.insert(link, value))))?;
            }
        }
        Ok(values)
    }

    fn folder(self) -> &'static Path {
        Path::new(if self.family == Family::V4 { "/proc/sys/net/ipv4/conf" } else { "/proc/sys/net/ipv6/conf" })
    }

    fn path(self, link: impl AsRef<Path>) -> PathBuf {
        self.folder().join(link).join(self.name)
    }
}
