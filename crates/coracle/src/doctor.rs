//! `coracle doctor`: says whether this host will do, and changes nothing on it.

use std::{
    fmt::Display,
    net::{Ipv4Addr, TcpListener, UdpSocket},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use clap::Args;
use coracle_admin::process;
use coracle_api::Time;
use coracle_node::{Config, network};
use coracle_pki::EARLIEST_TIME;

use crate::{data_dir::DataDir, node, node_flags::NodeFlags};

#[derive(Debug, Args)]
pub struct Doctor {
    /// The port that `up` would give the Kubernetes API
    #[arg(long, env = "CORACLE_PORT", default_value_t = 6443)]
    port: u16,
    /// The configuration file of `up` or `join`
    #[arg(long, env = "CORACLE_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    node: NodeFlags,
}

struct Check {
    subject: &'static str,
    /// Whether a fault keeps pods from running, and not just one feature from working.
    is_essential: bool,
    faults: Vec<String>,
}

pub fn run(data_dir: &DataDir, options: &Doctor) -> Result<ExitCode> {
    let config = node::config(data_dir, &options.node, &[])?;
    // A Coracle that runs holds its ports itself.
    let is_running = process::holder(data_dir.path()).is_ok_and(|holder| holder.is_some());
    let check = |subject, is_essential, faults| Check { subject, is_essential, faults };
    let checks = [
        check("privileges, kernel and cgroups", true, fault_of(coracle_runtime::preflight())),
        check("network and address ranges", true, fault_of(network::preflight(&config.network()))),
        check("ports", true, if is_running { Vec::new() } else { taken_ports(options.port, &config) }),
        check("firewall", true, firewall(&config)),
        check("clock", false, clock(Time::now())),
        check("overlay between machines", false, overlay()),
        check("built-in volumes", false, volumes()),
    ];
    for Check { subject, is_essential, faults } in &checks {
        let verdict = if faults.is_empty() {
            "ok"
        } else if *is_essential {
            "FAILED"
        } else {
            "warning"
        };
        println!("{verdict:8}{subject}");
        faults.iter().for_each(|fault| println!("{:10}{fault}", ""));
    }
    let will_do = checks.iter().all(|check| !check.is_essential || check.faults.is_empty());
    Ok(if will_do { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn fault_of<T>(outcome: Result<T, impl Display>) -> Vec<String> {
    outcome.err().map(|error| format!("{error:#}")).into_iter().collect()
}

fn taken_ports(api_port: u16, config: &Config) -> Vec<String> {
    let fault = |(port, purpose)| {
        let error = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).err()?;
        Some(format!("TCP port {port}, for {purpose}, cannot be opened: {error}"))
    };
    [(api_port, "the Kubernetes API"), (config.api_port, "logs and exec")].into_iter().filter_map(fault).collect()
}

fn firewall(config: &Config) -> Vec<String> {
    let families = Vec::from_iter(config.stacks.iter().map(network::Stack::family));
    network::firewall_obstacles(&families).unwrap_or_else(|error| vec![format!("its rules cannot be read: {error}")])
}

fn clock(now: Time) -> Vec<String> {
    let fault = format!("it says {now}, so registries' certificates will not hold; set it, or run an NTP client");
    (now.seconds() < EARLIEST_TIME).then_some(fault).into_iter().collect()
}

fn overlay() -> Vec<String> {
    let port = network::OVERLAY_PORT;
    match network::check_overlay() {
        Ok(true) => Vec::new(),
        Ok(false) => {
            fault_of(UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port)).map_err(|it| format!("UDP port {port}: {it}")))
        }
        Err(error) => vec![error.to_string()],
    }
}

fn volumes() -> Vec<String> {
    let missing = |program| format!("{program} is missing; install the package {}", coracle_disks::PACKAGE);
    let no_loop = !Path::new("/dev/loop-control").exists();
    let no_loop = no_loop.then(|| "there are no loop devices; run `modprobe loop`".into());
    coracle_disks::missing_programs().into_iter().map(missing).chain(no_loop).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_was_never_set_is_a_fault() {
        assert!(clock(Time::from_seconds(86_400))[0].contains("1970-01-02"));
        assert_eq!(clock(Time::from_seconds(EARLIEST_TIME)), [""; 0]);
    }
}
