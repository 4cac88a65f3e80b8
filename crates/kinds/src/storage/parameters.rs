//! What the cluster passes to a storage driver without reading it.

use std::collections::BTreeMap;

use crate::check::{Checker, Omitted, Reason, Verdict};
use crate::rules::names::{ignoring_case, qualified_name};

const MAX_ENTRIES: usize = 512;
const MAX_BYTES: usize = 256 * 1024;

pub fn provisioner_name(name: &str) -> Verdict {
    ignoring_case(name, qualified_name)
}

pub fn check_parameters(parameters: &BTreeMap<String, String>, at: &Checker) {
    if parameters.len() > MAX_ENTRIES {
        return at.report(Reason::TooLong, &Omitted, &format_args!("may not have more than {MAX_ENTRIES} entries"));
    }
    if parameters.contains_key("") {
        at.invalid("", "a key may not be empty");
    }
    check_size(parameters, at);
}

pub fn check_size(entries: &BTreeMap<String, String>, at: &Checker) {
    at.max_bytes(entries.iter().map(|(key, value)| key.len() + value.len()).sum(), MAX_BYTES);
}
