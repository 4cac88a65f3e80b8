//! A profile as an OCI runtime takes it: without Docker's additions, which are settled here.

use anyhow::Result;
use rustix::thread::CapabilitySet;
use serde_json::{Value, json};

use super::abi::Machine;
use super::profile::Profile;

pub fn describe(profile: &Profile, capabilities: CapabilitySet) -> Result<Value> {
    let machine = Machine::this()?;
    let narrow = machine.narrow.as_ref().filter(|abi| profile.admits(machine.native.name, abi.name));
    let architectures: Vec<_> = std::iter::once(&machine.native).chain(narrow).map(|abi| abi.name).collect();
    let mut rules = Vec::new();
    for rule in &profile.syscalls {
        if rule.applies(machine.name, capabilities)? {
            let names: Vec<_> = rule.names().collect();
            rules.push(json!({"names": names, "action": rule.action, "errnoRet": rule.errno_ret, "args": rule.args}));
        }
    }
    Ok(json!({
        "defaultAction": profile.default_action,
        "defaultErrnoRet": profile.default_errno_ret,
        "architectures": architectures,
        "flags": profile.flags,
        "syscalls": rules,
    }))
}
