//! What a test sees of its private machine.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use crate::network::NetworkNamespace;
use crate::{cgroups, mounts, network};

/// A stand-in for a machine, with its own network, mounts, processes, cgroups and host name.
///
/// `/run`, `/var/lib` and `/var/log` start empty. The link `uplink` leads to one neighbour and to a
/// default gateway that does not exist, so no packet leaves.
pub struct Machine {
    scratch: PathBuf,
}

impl Machine {
    pub const HOST_NAME: &str = "node-1";
    /// The machine's address on `uplink`, in a /24.
    pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 1);
    /// The neighbour's address. `/etc/resolv.conf` names it as the only name server.
    pub const NEIGHBOUR_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 53);

    pub(crate) fn new(folder: &Path) -> Self {
        Self { scratch: folder.join("tmp") }
    }

    /// Furnishes the fresh namespaces of the calling process.
    pub(crate) fn boot(folder: &Path) -> Self {
        let machine = Self::new(folder);
        fs::create_dir(&machine.scratch).expect("making the scratch folder");
        rustix::system::sethostname(Self::HOST_NAME.as_bytes()).expect("setting the host name");
        mounts::detach_from_host();
        mounts::replace_system_folders(folder);
        cgroups::mount_private_view();
        network::connect_uplink();
        mounts::share_all();
        machine
    }

    /// An empty folder that is removed after the test. It is also `TMPDIR`.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// The other host on `uplink`. It runs nothing, and its default route leads to this machine.
    pub fn neighbour(&self) -> NetworkNamespace {
        NetworkNamespace::open(network::NEIGHBOUR)
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream, UdpSocket};

    use super::*;
    use crate::isolated;

    #[test]
    fn the_machine_shares_nothing_with_the_host() {
        isolated(|machine| {
            assert_eq!(rustix::system::uname().nodename().to_str(), Ok(Machine::HOST_NAME));
            assert_eq!(rustix::process::getppid(), Some(rustix::process::Pid::INIT));
            assert_eq!(std::env::temp_dir(), machine.scratch());
            assert_eq!(fs::read_dir("/var/lib").unwrap().count(), 0);
            assert_eq!(fs::read_to_string("/etc/resolv.conf").unwrap(), "nameserver 10.200.0.53\n");
            let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap();
            assert!(cgroups.lines().all(|line| line.ends_with(":/") || line == "0::/init"), "{cgroups}");
        });
    }

    #[test]
    fn the_neighbour_is_reached_through_the_uplink() {
        isolated(|machine| {
            let listener = machine.neighbour().enter(|| TcpListener::bind((Machine::NEIGHBOUR_ADDRESS, 80)).unwrap());
            TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            assert_eq!(listener.accept().unwrap().1.ip(), Machine::ADDRESS);
        });
    }

    #[test]
    fn the_default_route_leads_to_the_uplink() {
        isolated(|_| {
            // Connecting a UDP socket looks up the route and sends nothing.
            let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
            socket.connect("192.0.2.1:9").unwrap();
            assert_eq!(socket.local_addr().unwrap().ip(), Machine::ADDRESS);
        });
    }
}
