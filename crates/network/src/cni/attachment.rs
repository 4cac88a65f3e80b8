//! One pod's place in a CNI network, and the calls that make and end it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::config::NetworkList;
use crate::PodName;
use crate::pods::LINK_IN_POD;

const PATIENCE: Duration = Duration::from_secs(120);

/// All that it takes to undo it, even after the configuration has changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Attachment {
    pub pod: PodName,
    pub network: NetworkList,
    pub plugin_folders: Vec<PathBuf>,
    pub capabilities: Map<String, Value>,
    /// What the last plugin answered, once all have.
    pub result: Option<Value>,
}

impl Attachment {
    /// Where the pod's network namespace is mounted. Plugins that hand the work to a daemon need it there.
    pub fn namespace_path(&self) -> PathBuf {
        PathBuf::from(format!("/run/netns/coracle-{}", self.pod.uid))
    }

    pub async fn add(&mut self) -> Result<(), String> {
        let mut result = None;
        for plugin in &self.network.plugins {
            let output = self.call("ADD", plugin, result.as_ref()).await?;
            let unreadable =
                |error| format!("the CNI plugin {} gave a result that is not JSON: {error}", plugin["type"]);
            result = Some(serde_json::from_slice(&output).map_err(unreadable)?);
        }
        self.result = result;
        Ok(())
    }

    /// Every plugin gets its turn, even if one before it fails.
    pub async fn delete(&self) -> Result<(), String> {
        let mut outcome = Ok(());
        for plugin in self.network.plugins.iter().rev() {
            outcome = outcome.and(self.call("DEL", plugin, self.result.as_ref()).await.map(drop));
        }
        outcome
    }

    /// The pod's first address of each family.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let Some(result) = &self.result else { return Vec::new() };
        let is_of_pod = |ip: &&Value| {
            let link = ip["interface"].as_u64().map(|index| &result["interfaces"][index as usize]);
            link.is_none_or(|link| link["name"] == LINK_IN_POD)
        };
        let listed = result["ips"].as_array().into_iter().flatten().filter(is_of_pod).map(|ip| &ip["address"]);
        let before_version_0_3 = [&result["ip4"]["ip"], &result["ip6"]["ip"]];
        let all = listed.chain(before_version_0_3).filter_map(|it| Some(it.as_str()?.parse::<IpNet>().ok()?.addr()));
        let (ipv4, ipv6): (Vec<_>, Vec<_>) = all.partition(IpAddr::is_ipv4);
        ipv4.first().into_iter().chain(ipv6.first()).copied().collect()
    }

    pub fn program_of(&self, plugin: &Map<String, Value>) -> Result<PathBuf, String> {
        let name = plugin.get("type").and_then(Value::as_str).filter(|name| !name.is_empty() && !name.contains('/'));
        let name = name.ok_or("the `type` of a CNI plugin must be the name of a file")?;
        self.plugin_folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file()).ok_or_else(|| {
            let folders = Vec::from_iter(self.plugin_folders.iter().map(|folder| folder.display().to_string()));
            format!("the CNI plugin {name:?} is not in {}", folders.join(" or "))
        })
    }

    async fn call(&self, verb: &str, plugin: &Map<String, Value>, previous: Option<&Value>) -> Result<Vec<u8>, String> {
        let (program, PodName { uid, namespace, name }) = (self.program_of(plugin)?, &self.pod);
        let failed =
            |cause: &dyn std::fmt::Display| format!("the CNI plugin {} failed to {verb}: {cause}", plugin["type"]);
        let arguments = format!(
            "IgnoreUnknown=1;K8S_POD_NAMESPACE={namespace};K8S_POD_NAME={name};K8S_POD_INFRA_CONTAINER_ID={uid};K8S_POD_UID={uid}"
        );
        let mut command = Command::new(program);
        command.envs([
            ("CNI_COMMAND", verb),
            ("CNI_CONTAINERID", uid),
            ("CNI_IFNAME", LINK_IN_POD),
            ("CNI_ARGS", &arguments),
        ]);
        command.env("CNI_PATH", std::env::join_paths(&self.plugin_folders).map_err(|error| failed(&error))?);
        // After a reboot the namespace is gone, and the address is still to be given back.
        command.env("CNI_NETNS", Some(self.namespace_path()).filter(|path| path.exists()).unwrap_or_default());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);

        let input = self.network.input_for(plugin, previous, &self.capabilities).to_string();
        let run = async {
            let mut child = command.spawn()?;
            if let Some(mut stdin) = child.stdin.take() {
                // A plugin that ends without reading has more to say than the broken pipe does.
                drop(stdin.write_all(input.as_bytes()).await);
            }
            child.wait_with_output().await
        };
        let output = tokio::time::timeout(PATIENCE, run).await.map_err(|_| failed(&"it did not end in time"))?;
        let output = output.map_err(|error| failed(&error))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let error: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        Err(match error["msg"].as_str() {
            Some(message) => failed(&format!("{message} {}", error["details"].as_str().unwrap_or_default()).trim_end()),
            None => failed(&format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr)).trim_end()),
        })
    }
}
