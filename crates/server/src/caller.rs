//! Who is asking.

use coracle_api::authentication::UserInfo;
use coracle_pki::Identity;

#[derive(Debug)]
pub struct Caller {
    pub user: UserInfo,
}

impl Caller {
    pub fn authenticated(Identity { user, mut groups }: Identity) -> Self {
        groups.push("system:authenticated".into());
        Self { user: UserInfo { username: user, groups, ..UserInfo::default() } }
    }
}
