//! What a path names.

use std::borrow::Cow;

use coracle_api::request::{ResourceName, Target};
use percent_encoding::percent_decode_str;

/// Those of `/apis/GROUP/VERSION/watch/namespaces/NAMESPACE/PLURAL/NAME/SUBRESOURCE`, and one of a tail.
const MAX_PARTS: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourcePath {
    pub target: Target,
    /// Whether it is of the older form `/api/v1/watch/pods`.
    pub is_watch: bool,
    /// Whether more follows the subresource, as it may after `proxy`.
    pub has_tail: bool,
}

/// `None` for the paths of discovery, health and the like.
pub fn parse(path: &str) -> Option<ResourcePath> {
    let is_escaped = path.contains('%');
    let decode = |part| if is_escaped { percent_decode_str(part).decode_utf8_lossy() } else { Cow::from(part) };
    let mut parts = Vec::with_capacity(MAX_PARTS);
    parts.extend(path.trim_matches('/').split(['/']).take(MAX_PARTS).map(decode));
    let (group, version, rest) = match &parts[..] {
        [root, version, rest @ ..] if root == "api" => ("", version, rest),
        [root, group, version, rest @ ..] if root == "apis" && !group.is_empty() => (&**group, version, rest),
        _ => return None,
    };
    let (is_watch, rest) = match rest {
        [first, rest @ ..] if first == "watch" => (true, rest),
        _ => (false, rest),
    };
    let (namespace, rest) = match rest {
        [first, namespace, next, ..] if first == "namespaces" && next != "status" && next != "finalize" => {
            (&**namespace, &rest[2..])
        }
        _ => ("", rest),
    };
    let part = |index: usize| rest.get(index).map(|part| part.to_string()).unwrap_or_default();
    let resource = ResourceName {
        group: group.to_owned().into(),
        version: version.to_string().into(),
        plural: rest.first()?.to_string().into(),
    };
    let target = Target { resource, namespace: namespace.into(), name: part(1), subresource: part(2).into() };
    Some(ResourcePath { target, is_watch, has_tail: rest.len() > 3 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_name_their_targets() {
        let cases = [
            ("/api/v1/pods", Some("|v1|pods||||false")),
            ("/api/v1/namespaces/a", Some("|v1|namespaces||a||false")),
            ("/api/v1/namespaces/a/finalize", Some("|v1|namespaces||a|finalize|false")),
            ("/api/v1/namespaces/a/pods/", Some("|v1|pods|a|||false")),
            ("/api/v1/watch/namespaces/a/pods/b", Some("|v1|pods|a|b||true")),
            ("/apis/apps/v1/namespaces/a/deployments/b/scale", Some("apps|v1|deployments|a|b|scale|false")),
            (
                "/apis/rbac.authorization.k8s.io/v1/clusterroles/a%3Ab",
                Some("rbac.authorization.k8s.io|v1|clusterroles||a:b||false"),
            ),
            ("/api/v1", None),
            ("/apis/apps/v1/", None),
            ("/apis//v1/pods", None),
            ("/readyz", None),
        ];
        for (path, expected) in cases {
            let found = parse(path).map(|ResourcePath { target, is_watch, .. }| {
                let Target { resource: ResourceName { group, version, plural }, namespace, name, subresource } = target;
                format!("{group}|{version}|{plural}|{namespace}|{name}|{subresource}|{is_watch}")
            });
            assert_eq!(found.as_deref(), expected, "{path}");
        }
    }
}
