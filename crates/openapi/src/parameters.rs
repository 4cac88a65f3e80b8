//! The parameters of operations. Those in the query are the plain fields of the API's options types.

use coracle_api::table::{FieldType, MessageType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: &'static str,
    pub r#type: &'static str,
    pub in_path: bool,
    pub description: &'static str,
}

pub const NAME: Parameter = in_path("name", "The name of the object.");
pub const NAMESPACE: Parameter = in_path("namespace", "The namespace of the object.");
pub const SUBPATH: Parameter = in_path("path", "The path to ask the target for.");
pub const PRETTY: Parameter = Parameter {
    name: "pretty",
    r#type: "string",
    in_path: false,
    description: "With 'true', JSON output is indented.",
};

const fn in_path(name: &'static str, description: &'static str) -> Parameter {
    Parameter { name, r#type: "string", in_path: true, description }
}

pub fn query(options: &MessageType) -> Vec<Parameter> {
    let plain = options.fields.iter().filter_map(|field| {
        let r#type = match field.r#type {
            FieldType::String => "string",
            FieldType::Bool => "boolean",
            FieldType::Int32 | FieldType::Int64 => "integer",
            _ => return None,
        };
        Some(Parameter { name: field.name, r#type, in_path: false, description: describe(field.name) })
    });
    let mut parameters: Vec<_> = plain.collect();
    parameters.sort_unstable_by_key(|parameter| parameter.name);
    parameters
}

fn describe(name: &str) -> &'static str {
    match name {
        "allowWatchBookmarks" => "Lets a watch send BOOKMARK events, which carry only a newer resource version.",
        "command" => "The program to run and its arguments, one in each occurrence. No shell is involved.",
        "container" => "The container. It may be left out if the pod has only one.",
        "continue" => "The token from the previous page of a list, to get the next one.",
        "dryRun" => "With 'All', the request is checked and answered, but nothing is stored.",
        "fieldManager" => "Who makes this change, as managedFields records it. Apply requires it.",
        "fieldSelector" => "Selects only the objects whose fields match.",
        "fieldValidation" => "What unknown and duplicate fields lead to: 'Ignore', 'Warn' (the default) or 'Strict'.",
        "follow" => "Keeps sending the log as it grows.",
        "force" => "Lets an apply take over the fields that it conflicts on. Other patches must not set it.",
        "gracePeriodSeconds" => "How long the object has before it is removed. Zero removes it at once.",
        "ignoreStoreReadErrorWithClusterBreakingPotential" => "Asks to delete an object even if it cannot be read.",
        "insecureSkipTLSVerifyBackend" => "Asks the server not to verify the node's certificate.",
        "labelSelector" => "Selects only the objects whose labels match.",
        "limit" => "The most objects in one page of a list.",
        "limitBytes" => "The most bytes of the log to send.",
        "orphanDependents" => "Deprecated in favour of propagationPolicy. Whether dependents are left in place.",
        "path" => "The path to ask the target for.",
        "ports" => "The ports to forward, which a WebSocket client must name.",
        "previous" => "Sends the log of the container's previous run.",
        "propagationPolicy" => "What happens to dependents: 'Orphan', 'Background' or 'Foreground'.",
        "resourceVersion" => "The version of the data to read, or after which to watch.",
        "resourceVersionMatch" => "How a list reads resourceVersion: 'Exact' or 'NotOlderThan'.",
        "sendInitialEvents" => "Starts a watch with an ADDED event for each existing object, and then a bookmark.",
        "sinceSeconds" => "Sends only the lines from this many seconds ago onward.",
        "stderr" => "Connects standard error.",
        "stdin" => "Connects standard input.",
        "stdout" => "Connects standard output.",
        "stream" => "Which output to send: 'All', 'Stdout' or 'Stderr'.",
        "tailLines" => "Sends only this many lines from the end of the log.",
        "timeoutSeconds" => "Ends the list or watch after this long.",
        "timestamps" => "Starts each line with its time.",
        "tty" => "Whether the process has a terminal.",
        "watch" => "Sends a stream of changes in place of a list.",
        _ => "",
    }
}
