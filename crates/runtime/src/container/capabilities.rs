//! Which capabilities a container has.

use anyhow::{Context, Result, ensure};
use rustix::thread::CapabilitySet;

use crate::Security;

pub const DEFAULT: CapabilitySet = CapabilitySet::AUDIT_WRITE
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::MKNOD)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::NET_RAW)
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SYS_CHROOT);

/// Those that this process can hand on.
pub fn available() -> Result<CapabilitySet> {
    Ok(rustix::thread::capabilities(None)?.permitted)
}

pub fn names(set: CapabilitySet) -> String {
    set.iter_names().map(|(name, _)| format!("CAP_{name}")).collect::<Vec<_>>().join(", ")
}

/// `ALL` is applied before single names, and dropping after adding.
pub fn resolve(security: &Security, available: CapabilitySet) -> Result<CapabilitySet> {
    if security.privileged {
        return Ok(available);
    }
    let is_all = |name: &String| name.eq_ignore_ascii_case("ALL");
    let changes = &security.capabilities;
    let mut set = match (changes.add.iter().any(is_all), changes.drop.iter().any(is_all)) {
        (_, true) => CapabilitySet::empty(),
        (true, false) => available,
        (false, false) => DEFAULT,
    };
    for name in changes.add.iter().filter(|name| !is_all(name)) {
        set |= named(name).with_context(|| format!("the capability {name:?} is unknown"))?;
    }
    set -= changes.drop.iter().filter_map(|name| named(name)).collect();
    ensure!(available.contains(set), "this node does not have {} to give", names(set - available));
    Ok(set)
}

pub fn named(name: &str) -> Option<CapabilitySet> {
    let name = name.to_ascii_uppercase();
    CapabilitySet::from_name(name.strip_prefix("CAP_").unwrap_or(&name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Capabilities;

    /// Everything up to `CAP_CHECKPOINT_RESTORE` but `CAP_SYS_RESOURCE`.
    const HOST: u64 = 0x1ff_feff_ffff;

    fn resolved(add: &str, drop: &str) -> Result<u64> {
        let list = |names: &str| names.split_whitespace().map(String::from).collect();
        let security =
            Security { capabilities: Capabilities { add: list(add), drop: list(drop) }, ..Security::default() };
        resolve(&security, CapabilitySet::from_bits_retain(HOST)).map(|set| set.bits())
    }

    #[test]
    fn single_names_override_all_and_dropping_overrides_adding() {
        for (add, drop, expected) in [
            ("", "", 0xa804_25fb),
            ("NET_ADMIN", "cap_chown", 0xa804_35fa),
            ("NET_BIND_SERVICE", "ALL", 0x400),
            ("all", "CHOWN", HOST - 1),
            ("ALL", "ALL", 0),
            ("NET_ADMIN", "NET_ADMIN NO_SUCH", 0xa804_25fb),
        ] {
            assert_eq!(resolved(add, drop).unwrap(), expected, "add {add}, drop {drop}");
        }
    }

    #[test]
    fn a_capability_that_cannot_be_given_is_named() {
        assert!(resolved("FLY", "").unwrap_err().to_string().contains("FLY"));
        assert!(resolved("SYS_RESOURCE", "").unwrap_err().to_string().contains("CAP_SYS_RESOURCE"));
    }
}
