//! IP forwarding for pods, without making the host a router.
//!
//! Replies to a pod can arrive on any link, so every link has to forward. Coracle turns that on link
//! by link and leaves `net.ipv4.ip_forward` alone. It writes 2, which the kernel takes as "on" just as
//! it does everybody else's 1. The settings thus say who wants forwarding, through restarts and
//! whether Docker or a VPN comes before or after us, and links that are on only for our sake are
//! closed to all other traffic.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::io::Errno;

use crate::links;
use crate::netlink::tolerate;

const SETTINGS: &str = "/proc/sys/net/ipv4/conf";
/// The setting that new links inherit.
const DEFAULT: &str = "default";
const OFF: &str = "0";
const ON_FOR_PODS: &str = "2";

/// The links from which the host, of its own accord, forwards traffic that is none of the cluster's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transit {
    pub open_by_default: bool,
    /// The links for which the opposite holds.
    pub exceptions: Vec<OsString>,
}

pub fn transit() -> io::Result<Transit> {
    let is_open = |setting: &str| ![OFF, ON_FOR_PODS].contains(&setting);
    let open_by_default = is_open(&read(DEFAULT.as_ref())?);
    let differing = settings(is_foreign)?.into_iter().filter(|(_, setting)| is_open(setting) != open_by_default);
    Ok(Transit { open_by_default, exceptions: differing.map(|(link, _)| link).collect() })
}

/// Turns forwarding on wherever it is off. The rules for [`transit`] must be in force first.
pub fn enable() -> io::Result<()> {
    // Our own links are many, and have inherited the default unless that has been turned off.
    if read(DEFAULT.as_ref())? == OFF {
        fs::write(path(DEFAULT.as_ref()), ON_FOR_PODS)?;
        replace(|_| true, OFF, ON_FOR_PODS)
    } else {
        replace(is_foreign, OFF, ON_FOR_PODS)
    }
}

/// Turns forwarding off wherever nobody else has asked for it.
pub fn restore() -> io::Result<()> {
    replace(|_| true, ON_FOR_PODS, OFF)
}

/// Fails where the settings are read-only, as in an unprivileged container.
pub fn check_writable() -> io::Result<()> {
    fs::File::options().write(true).open(path(DEFAULT.as_ref())).map(drop)
}

fn is_foreign(link: &OsStr) -> bool {
    !link.as_bytes().starts_with(links::PREFIX.as_bytes())
}

fn replace(among: fn(&OsStr) -> bool, old: &str, new: &str) -> io::Result<()> {
    let mut matching = settings(among)?.into_iter().filter(|(_, setting)| setting == old);
    matching.try_for_each(|(link, _)| tolerate(Errno::NOENT, fs::write(path(&link), new)))
}

/// The setting of each chosen link, and the default.
fn settings(among: fn(&OsStr) -> bool) -> io::Result<BTreeMap<OsString, String>> {
    let mut settings = BTreeMap::new();
    for entry in fs::read_dir(SETTINGS)? {
        let link = entry?.file_name();
        if link != "all" && among(&link) {
            // A link may vanish at any moment.
            tolerate(Errno::NOENT, read(&link).map(|setting| drop(settings.insert(link, setting))))?;
        }
    }
    Ok(settings)
}

fn read(link: &OsStr) -> io::Result<String> {
    Ok(fs::read_to_string(path(link))?.trim_end().to_owned())
}

fn path(link: &OsStr) -> PathBuf {
    Path::new(SETTINGS).join(link).join("forwarding")
}
