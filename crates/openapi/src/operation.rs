//! One method at one path, described apart from any version of OpenAPI.

use coracle_api::meta::{CreateOptions, DeleteOptions, ListOptions, PatchOptions, UpdateOptions};
use coracle_api::request::PatchType;
use coracle_api::table::MessageType;
use coracle_api::{Described, json, protobuf, yaml};
use serde_json::{Value, json};

use crate::parameters::{Parameter, query};

pub const ANY_MEDIA_TYPE: &[&str] = &["*/*"];
const ENCODINGS: &[&str] = &[json::MEDIA_TYPE, yaml::MEDIA_TYPE, protobuf::MEDIA_TYPE];
const ENCODINGS_AND_STREAMS: &[&str] = &[
    json::MEDIA_TYPE,
    yaml::MEDIA_TYPE,
    protobuf::MEDIA_TYPE,
    "application/json;stream=watch",
    "application/vnd.kubernetes.protobuf;stream=watch",
];

pub struct Operation {
    pub method: &'static str,
    pub id: String,
    pub description: String,
    /// What it does to which kind. Discovery has none.
    pub action: Option<(Action, GroupVersionKind)>,
    pub parameters: Vec<Parameter>,
    pub body: Option<Body>,
    pub codes: &'static [u16],
    /// `None` stands for text.
    pub result: Option<&'static MessageType>,
    pub produces: &'static [&'static str],
}

pub struct Body {
    pub message: &'static MessageType,
    pub required: bool,
    pub media_types: Vec<&'static str>,
}

#[derive(Clone, Copy)]
pub struct GroupVersionKind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Get,
    List,
    Watch,
    WatchList,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    Connect,
}

/// What an action is called in each place.
pub struct Names {
    /// In discovery.
    pub verb: &'static str,
    pub method: &'static str,
    /// In `x-kubernetes-action`.
    pub extension: &'static str,
    /// At the start of an operation's id.
    pub id: &'static str,
}

impl Action {
    pub fn names(self) -> Names {
        let [verb, method, extension, id] = match self {
            Self::Get => ["get", "get", "get", "read"],
            Self::List => ["list", "get", "list", "list"],
            Self::Watch => ["watch", "get", "watch", "watch"],
            Self::WatchList => ["watch", "get", "watchlist", "watch"],
            Self::Create => ["create", "post", "post", "create"],
            Self::Update => ["update", "put", "put", "replace"],
            Self::Patch => ["patch", "patch", "patch", "patch"],
            Self::Delete => ["delete", "delete", "delete", "delete"],
            Self::DeleteCollection => ["deletecollection", "delete", "deletecollection", "delete"],
            Self::Connect => ["get", "get", "connect", "connect"],
        };
        Names { verb, method, extension, id }
    }

    pub fn describe(self, subject: &str) -> String {
        match self {
            Self::Get => format!("Reads one {subject}."),
            Self::List => format!("Lists or watches {subject} objects."),
            Self::Watch => format!("Watches one {subject}. Deprecated in favour of a list with 'watch'."),
            Self::WatchList => format!("Watches {subject} objects. Deprecated in favour of a list with 'watch'."),
            Self::Create => format!("Creates one {subject}."),
            Self::Update => format!("Replaces one {subject}."),
            Self::Patch => format!("Patches one {subject}, or applies a configuration to it."),
            Self::Delete => format!("Deletes one {subject}."),
            Self::DeleteCollection => format!("Deletes the selected {subject} objects."),
            Self::Connect => format!("Connects to one {subject}."),
        }
    }

    pub fn parameters(self) -> Vec<Parameter> {
        match self {
            Self::Get | Self::Connect => Vec::new(),
            Self::List | Self::Watch | Self::WatchList => query(ListOptions::TYPE),
            Self::Create => query(CreateOptions::TYPE),
            Self::Update => query(UpdateOptions::TYPE),
            Self::Patch => query(PatchOptions::TYPE),
            Self::Delete => query(DeleteOptions::TYPE),
            Self::DeleteCollection => {
                let mut all = [Self::List.parameters(), Self::Delete.parameters()].concat();
                all.retain(|parameter| !matches!(parameter.name, "watch" | "allowWatchBookmarks"));
                all.sort_unstable_by_key(|parameter| parameter.name);
                all
            }
        }
    }

    /// `kind` is that of the resource, and `message` that of the body, which differs for some subresources.
    pub fn body(self, kind: &MessageType, message: &'static MessageType) -> Option<Body> {
        let media_types = ANY_MEDIA_TYPE.to_vec();
        match self {
            Self::Create | Self::Update => Some(Body { message, required: true, media_types }),
            Self::Delete | Self::DeleteCollection => {
                Some(Body { message: DeleteOptions::TYPE, required: false, media_types })
            }
            Self::Patch => Some(Body {
                message: machinery("apis.meta.v1.Patch"),
                required: true,
                media_types: PatchType::of(kind).iter().map(|style| style.media_type()).collect(),
            }),
            _ => None,
        }
    }

    pub fn codes(self) -> &'static [u16] {
        match self {
            Self::Create => &[200, 201, 202],
            Self::Update | Self::Patch => &[200, 201],
            Self::Delete => &[200, 202],
            _ => &[200],
        }
    }

    pub fn produces(self, kind: &MessageType) -> &'static [&'static str] {
        match self {
            _ if kind.is_custom() => &[json::MEDIA_TYPE, yaml::MEDIA_TYPE],
            Self::List | Self::Watch | Self::WatchList => ENCODINGS_AND_STREAMS,
            Self::Connect => ANY_MEDIA_TYPE,
            _ => ENCODINGS,
        }
    }
}

/// A message that has no struct, by the end of its name.
pub fn machinery(name: &str) -> &'static MessageType {
    MessageType::find(&format!("io.k8s.apimachinery.pkg.{name}")).expect("the table has this message")
}

impl Operation {
    pub fn get(id: String, description: &str, result: &'static MessageType) -> Self {
        Self {
            method: "get",
            id,
            description: description.into(),
            action: None,
            parameters: Vec::new(),
            body: None,
            codes: &[200],
            result: Some(result),
            produces: if result.json_only { &[json::MEDIA_TYPE] } else { ENCODINGS },
        }
    }

    /// What both versions of OpenAPI write alike. Each successful response has `content` under `content_key`.
    pub fn common_json(&self, tag: &str, content_key: &str, content: &Value) -> Value {
        let mut responses = json!({ "401": { "description": "Unauthorized" } });
        for code in self.codes {
            let description = match code {
                201 => "Created",
                202 => "Accepted",
                _ => "OK",
            };
            responses[code.to_string()] = json!({ "description": description, content_key: content });
        }
        let mut out = json!({ "tags": [tag], "description": self.description, "operationId": self.id });
        out["responses"] = responses;
        if let Some((action, kind)) = self.action {
            out["x-kubernetes-action"] = action.names().extension.into();
            out["x-kubernetes-group-version-kind"] = kind.to_json();
        }
        out
    }
}

impl GroupVersionKind {
    pub fn to_json(self) -> Value {
        json!({ "group": self.group, "version": self.version, "kind": self.kind })
    }
}
