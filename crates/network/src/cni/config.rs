//! A network's configuration file, and the input that each of its plugins gets.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

type Plugin = Map<String, Value>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkList {
    #[serde(default)]
    cni_version: String,
    name: String,
    #[serde(default)]
    pub plugins: Vec<Plugin>,
}

impl NetworkList {
    /// That of the first file by name, as other runtimes choose. It is read for each pod, so that it can come late.
    pub fn first_in(folder: &Path) -> Result<Self, String> {
        let is_config =
            |path: &PathBuf| path.extension().is_some_and(|it| it == "conflist" || it == "conf" || it == "json");
        let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let none = || format!("there is no CNI configuration in {}; install a network plugin", folder.display());
        let file = files.filter(is_config).min().ok_or_else(none)?;
        let text = fs::read(&file).map_err(|error| error.to_string());
        text.and_then(|text| Self::parse(&text).map_err(|error| error.to_string()))
            .map_err(|error| format!("cannot use the CNI configuration {}: {error}", file.display()))
    }

    /// A file without a list is the configuration of one plugin.
    fn parse(text: &[u8]) -> serde_json::Result<Self> {
        let mut list: Self = serde_json::from_slice(text)?;
        if list.plugins.is_empty() {
            list.plugins.push(serde_json::from_slice(text)?);
        }
        Ok(list)
    }

    /// `capabilities` are what the runtime can tell. A plugin is told those that it asks for.
    pub fn input_for(&self, plugin: &Plugin, previous: Option<&Value>, capabilities: &Plugin) -> Value {
        let mut input = plugin.clone();
        let asked = input.remove("capabilities").unwrap_or_default();
        let told = Map::from_iter(capabilities.clone().into_iter().filter(|(name, _)| asked[name] == true));
        input.extend([
            ("cniVersion".into(), self.cni_version.clone().into()),
            ("name".into(), self.name.clone().into()),
        ]);
        input.extend(previous.map(|result| ("prevResult".into(), result.clone())));
        input.extend((!told.is_empty()).then(|| ("runtimeConfig".into(), told.into())));
        input.into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_plugin_gets_the_networks_name_the_previous_result_and_the_capabilities_that_it_asks_for() {
        let file =
            json!({"cniVersion": "1.0.0", "name": "net", "type": "ptp", "capabilities": {"a": true, "b": false}});
        let list = NetworkList::parse(file.to_string().as_bytes()).unwrap();
        let capabilities = json!({"a": 1, "b": 2, "c": 3});
        assert_eq!(
            list.input_for(&list.plugins[0], Some(&json!({})), capabilities.as_object().unwrap()),
            json!({"cniVersion": "1.0.0", "name": "net", "type": "ptp", "prevResult": {}, "runtimeConfig": {"a": 1}})
        );
    }
}
