//! What can go wrong, in words that a user can act on.

use std::io;

use ipnet::IpNet;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the network settings do not fit together: {0}")]
    InvalidConfig(String),
    #[error(
        "the pod network needs root with CAP_NET_ADMIN and CAP_SYS_ADMIN and a writable /proc/sys ({0}); \
         use sudo, or a privileged container"
    )]
    NotPermitted(io::Error),
    #[error(
        "the kernel lacks {feature} ({cause}); load it with `modprobe -a {modules}`, \
         or reboot if the kernel's packages were upgraded since it started"
    )]
    MissingFeature { feature: &'static str, modules: &'static str, cause: io::Error },
    #[error(
        "the cluster's range {range} overlaps this host's route to {route} on {link}; \
         remove that route or give the cluster another range"
    )]
    RangeInUse { range: IpNet, route: IpNet, link: String },
    #[error("every address of this node's pod range {0} is in use")]
    AddressesExhausted(IpNet),
    #[error("{0}")]
    Cni(String),
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

/// For `map_err`: says what was being done, in words that follow "cannot".
pub(crate) fn failed_to(action: &'static str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::System { action, cause }
}
