//! From a user's name or number to ids, groups and a home folder.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::mounting;
use crate::folder::unless_missing;
use crate::{RunAs, User};

const MOST_DATABASE_BYTES: u64 = 16 << 20;
/// An image can list a user in more groups than a message or a status has room for.
const MOST_REPORTED_GROUPS: usize = 1024;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub groups: BTreeSet<u32>,
    pub home: String,
}

impl Identity {
    /// Looks the user up in the current root.
    pub fn look_up(user: &User) -> Result<Self> {
        let read = |path| read_database(Path::new(path)).with_context(|| format!("cannot read the image's {path}"));
        Self::resolve(user, &read("/etc/passwd")?, &read("/etc/group")?)
    }

    pub fn summary(&self) -> RunAs {
        RunAs { uid: self.uid, gid: self.gid, groups: self.groups.iter().copied().take(MOST_REPORTED_GROUPS).collect() }
    }

    fn resolve(user: &User, passwd: &str, group: &str) -> Result<Self> {
        let wanted = user.uid.map_or_else(|| user.image_user.clone(), |uid| uid.to_string());
        let (name, group_name) = wanted.split_once(':').unwrap_or((&wanted, ""));
        let uid = if name.is_empty() { 0 } else { id_of(name, passwd, "user")? };
        let mut accounts = entries(passwd).filter(|entry| entry.id == uid);
        let account = accounts.clone().find(|entry| entry.name == name).or_else(|| accounts.next());
        let field = |index| account.as_ref().and_then(|entry| entry.field(index));
        let gid = match (user.gid, group_name) {
            (Some(gid), _) => gid,
            (None, "") => field(3).and_then(|gid| gid.parse().ok()).unwrap_or(0),
            (None, name) => id_of(name, group, "group")?,
        };
        let mut groups: BTreeSet<u32> = user.supplemental_groups.iter().copied().chain([gid]).collect();
        if let Some(account) = account.as_ref().filter(|_| !user.strict_groups) {
            let lists_user =
                |entry: &Entry<'_>| entry.field(3).is_some_and(|all| all.split(',').any(|one| one == account.name));
            groups.extend(entries(group).filter(lists_user).map(|entry| entry.id));
        }
        // To the kernel the highest id means "leave it as it is", which here would be root.
        for id in groups.iter().chain([&uid]) {
            ensure!(i32::try_from(*id).is_ok(), "the user or group id {id} is above {}", i32::MAX);
        }
        Ok(Self { uid, gid, groups, home: field(5).unwrap_or("/").into() })
    }
}

/// A line of `/etc/passwd` or `/etc/group`.
#[derive(Clone)]
struct Entry<'a> {
    name: &'a str,
    id: u32,
    line: &'a str,
}

impl<'a> Entry<'a> {
    fn field(&self, index: usize) -> Option<&'a str> {
        self.line.split(':').nth(index).filter(|field| !field.is_empty())
    }
}

fn entries(database: &str) -> impl Iterator<Item = Entry<'_>> + Clone {
    database.lines().map(str::trim).filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut fields = line.split(':');
        Some(Entry { name: fields.next()?, id: fields.nth(1)?.parse().ok()?, line })
    })
}

/// A number is never taken for a name, or an image could pass root off as `1000`.
fn id_of(name: &str, database: &str, kind: &str) -> Result<u32> {
    if name.trim_start_matches(['+', '-']).bytes().all(|byte| byte.is_ascii_digit()) {
        return name.parse().with_context(|| format!("{name} is not a valid {kind} id"));
    }
    let entry = entries(database).find(|entry| entry.name == name);
    entry.map(|entry| entry.id).with_context(|| format!("the image has no {kind} named {name:?}"))
}

fn read_database(path: &Path) -> Result<String> {
    let Some(file) = unless_missing(mounting::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY))? else {
        return Ok(String::new());
    };
    let (file, mut bytes) = (File::from(file), Vec::new());
    ensure!(file.metadata()?.is_file(), "it is not a regular file");
    file.take(MOST_DATABASE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MOST_DATABASE_BYTES, "it is larger than {MOST_DATABASE_BYTES} bytes");
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWD: &str =
        "root:x:0:0::/root:/bin/sh\n# note\nbroken\nweb:x:33:34::/srv:\n1000:x:0:0:::\nodd:x:4294967295:0:::";
    const GROUP: &str = "root:x:0:\nweb:x:34:\nlogs:x:40:other,web\nwebmasters:x:41:webmaster";

    fn named(image_user: &str) -> User {
        User { image_user: image_user.into(), ..User::default() }
    }

    #[test]
    fn the_pod_overrides_the_image_and_the_image_fills_in_the_rest() {
        for (user, expected) in [
            (named(""), "0 0 {0} /root"),
            (named("web"), "33 34 {34, 40} /srv"),
            (named("33:logs"), "33 40 {40} /srv"),
            (named("1000"), "1000 0 {0} /"),
            (named("7:8"), "7 8 {8} /"),
            (User { uid: Some(33), ..named("7:8") }, "33 34 {34, 40} /srv"),
            (User { gid: Some(5), supplemental_groups: vec![6], ..named("web:logs") }, "33 5 {5, 6, 40} /srv"),
            (User { strict_groups: true, ..named("web") }, "33 34 {34} /srv"),
        ] {
            let Identity { uid, gid, groups, home } = Identity::resolve(&user, PASSWD, GROUP).unwrap();
            assert_eq!(format!("{uid} {gid} {groups:?} {home}"), expected, "{user:?}");
        }
    }

    #[test]
    fn an_unknown_name_or_an_id_out_of_range_never_becomes_root() {
        for name in ["nobody", "web:nogroup", "odd", "4294967295", "4294967296", "-1", "1:4294967295"] {
            assert!(Identity::resolve(&named(name), PASSWD, GROUP).is_err(), "{name}");
        }
    }
}
