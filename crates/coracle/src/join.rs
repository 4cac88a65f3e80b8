//! `coracle join`: runs this machine as a node of a cluster until a signal.

use std::{env, net::IpAddr, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use coracle_admin::process::Claim;
use coracle_membership::{Application, Member, token::JoinToken};
use coracle_node::{SERVER_PATIENCE, Stopper};
use tokio::time::timeout;

use crate::{
    address,
    cli::{Command, LogFlags, Part},
    config_file,
    data_dir::DataDir,
    ingress, node,
    node_flags::NodeFlags,
    signals, systemd,
};

#[derive(Debug, Args)]
pub struct Join {
    /// Any server of the cluster, such as https://192.0.2.1:6443. Needed only the first time
    #[arg(env = "CORACLE_URL")]
    url: Option<String>,
    /// What `coracle token create` printed. Needed only the first time
    #[arg(long, env = "CORACLE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Parts of the network to leave out [default: those that the servers leave out]
    #[arg(long, env = "CORACLE_WITHOUT", value_delimiter = ',', value_name = "PARTS")]
    without: Vec<Part>,
    #[command(flatten)]
    log: LogFlags,
    /// A YAML file of these flags, such as `token: ...`. Flags and variables take precedence
    #[arg(long, env = "CORACLE_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    node: NodeFlags,
}

pub async fn run(data_dir: &DataDir, options: Join) -> Result<()> {
    options.log.start();
    let (stopper, program) = (signals::stopper()?, env::current_exe());
    ensure!(options.without.iter().all(|part| part.is_of_network()), "join can leave out only parts of the network");
    ensure!(coracle_node::require_root().is_ok(), "running a node needs root; use sudo");
    let is_server = data_dir.kubeconfig().exists();
    ensure!(!is_server, "{} holds a cluster of its own; run `coracle reset` first", data_dir.path().display());
    // Not read by clap, whose error would show a secret that is nearly right.
    let token = options.token.as_deref().map(str::parse::<JoinToken>).transpose();
    let token = token.map_err(anyhow::Error::msg).context("cannot use the token")?;
    let claim = Claim::take(data_dir.path())?;
    let name = options.node.enrolment.name();
    let application =
        Application { data_dir: data_dir.path(), name: &name, url: options.url.as_deref(), token: token.as_ref() };
    let change = stopper.now.run_until_cancelled(run_node(data_dir, application, stopper.clone())).await;
    drop(claim);
    match change.transpose()?.flatten() {
        Some(change) => address::start_over(&program?, &change).map(|never| match never {}),
        None => Ok(()),
    }
}

/// Says what has changed, if it has ended to follow that.
async fn run_node(data_dir: &DataDir, application: Application<'_>, stopper: Stopper) -> Result<Option<String>> {
    let member = Member::open(application).await?;
    let (last_settings, mut fetching) = (member.last_settings()?, Box::pin(member.settings()));
    let (settings, is_confirmed) = match (timeout(SERVER_PATIENCE, &mut fetching).await, last_settings) {
        (Ok(fetched), _) => (fetched?, true),
        (Err(_), None) => ((&mut fetching).await?, true),
        (Err(_), Some(last)) => (last, false),
    };
    let Command::Join(options) = config_file::parse_arguments_over(Some(&settings))?.command else {
        bail!("the command line has changed");
    };
    let mut config = node::config(data_dir, &options.node, &options.without)?;
    ensure!(
        config.settings.cri.is_none() || config.network_options.cni.is_some(),
        "pods in a CRI runtime cannot join Coracle's own pod network; start the servers with --cni or --cri"
    );
    config.settings.enrolment.key = Some(member.fingerprint());
    coracle_node::preflight(&config)?;

    let (name, own_address) = (config.name.clone(), config.address);
    let (client, network_client) = (member.client.clone(), member.network_client.clone());
    let names = config.addresses().iter().map(IpAddr::to_string).chain([name.clone()]).collect();
    let (tls, upkeep) = member.upkeep(names)?;
    let ingress = ingress::proxy(network_client.clone(), &name);
    let node = tokio::spawn(async move { coracle_node::run(config, &tls, client, network_client, stopper).await });
    println!("This machine is the node {name}. Ctrl-C stops Coracle and leaves its pods running.");
    systemd::notify_ready();
    let other_settings = async { fetching.await.map(|fetched| fetched != settings) };
    tokio::select! {
        Ok(true) = other_settings, if !is_confirmed => Ok(Some("the cluster's settings have changed".into())),
        ended = node => Ok(ended??).map(|()| None),
        never = upkeep => match never {},
        never = ingress, if !options.without.contains(&Part::Ingress) => match never {},
        Ok(moved_to) = address::moved_from(own_address), if options.node.network.follows(own_address) => {
            Ok(Some(address::moved_to(moved_to)))
        }
    }
}
