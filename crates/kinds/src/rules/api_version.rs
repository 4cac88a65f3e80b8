//! The `apiVersion` of a reference to an object or a kind.

/// The group, which is empty for the core one, and the version. Neither is checked.
pub fn group_and_version(api_version: &str) -> Result<(&str, &str), &'static str> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    if version.contains('/') { Err("must be a version, or a group and a version") } else { Ok((group, version)) }
}
