//! The flags that say who a node is.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use coracle_api::{
    core::Taint,
    names::{is_label_value, is_qualified_name},
};
use coracle_node::Enrolment;

#[derive(Debug, Args)]
pub struct EnrolmentFlags {
    /// The node's name [default: the host name in lower case]
    #[arg(long, env = "CORACLE_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// Labels for the node
    #[arg(long, env = "CORACLE_NODE_LABEL", value_name = "KEY=VALUE,...", value_delimiter = ',', value_parser = parse_label)]
    node_label: Vec<(String, String)>,
    /// Taints that the node has when it first registers
    #[arg(long, env = "CORACLE_NODE_TAINT", value_name = "KEY[=VALUE]:EFFECT,...", value_delimiter = ',')]
    #[arg(value_parser = parse_taint)]
    node_taint: Vec<Taint>,
    /// Leave the node's initialization and addresses, and load balancers, to a cloud's controller manager
    #[arg(long, env = "CORACLE_CLOUD_PROVIDER", value_name = "external")]
    pub cloud_provider: Option<CloudProvider>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum CloudProvider {
    External,
}

impl EnrolmentFlags {
    pub fn name(&self) -> String {
        self.node_name.as_ref().map_or_else(coracle_node::host_name, |name| name.trim().to_lowercase())
    }

    pub fn enrolment(&self) -> Enrolment {
        Enrolment {
            labels: self.node_label.iter().cloned().collect(),
            taints: self.node_taint.clone(),
            has_cloud: self.cloud_provider.is_some(),
            is_given_ranges: true,
            ..Enrolment::default()
        }
    }
}

fn parse_label(text: &str) -> Result<(String, String)> {
    let (key, value) = text.trim().split_once('=').unwrap_or((text.trim(), ""));
    ensure!(is_qualified_name(key), "{key:?} cannot be a key, such as example.com/disk");
    ensure!(is_label_value(value), "{value:?} cannot be a value, which has up to 63 letters, digits and -_.");
    Ok((key.into(), value.into()))
}

fn parse_taint(text: &str) -> Result<Taint> {
    let (pair, effect) = text.trim().rsplit_once(':').unwrap_or_default();
    let has_effect = matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute");
    ensure!(has_effect, "it must end in :NoSchedule, :PreferNoSchedule or :NoExecute");
    let (key, value) = parse_label(pair)?;
    Ok(Taint { key, value, effect: effect.into(), time_added: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taint_is_written_as_kubectl_takes_it() {
        let read =
            |text| parse_taint(text).map_or_else(|it| it.to_string(), |it| [it.key, it.value, it.effect].join(" "));
        assert_eq!([read("a.io/b=c:NoExecute"), read("a:NoSchedule")], ["a.io/b c NoExecute", "a  NoSchedule"]);
        assert!(read("a=b").contains(":NoSchedule") && read("a b:NoExecute").contains("cannot be a key"));
    }
}
