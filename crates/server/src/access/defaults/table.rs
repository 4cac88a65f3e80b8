//! Reads the notation of the `.roles` files, which `upstream.roles` explains. The files are part of the program, so a
//! fault in one panics in every test.

use coracle_api::rbac::{PolicyRule, Subject};

pub const GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Default)]
pub struct Entry {
    /// Empty for a ClusterRole.
    pub namespace: &'static str,
    pub name: String,
    pub rules: Vec<PolicyRule>,
    /// The name and the subjects of its binding.
    pub binding: Option<(String, Vec<Subject>)>,
    /// The aggregated role that takes in its rules.
    pub joins: Option<&'static str>,
    pub is_aggregated: bool,
}

pub fn parse(text: &'static str) -> Vec<Entry> {
    let mut entries = Vec::<Entry>::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (keyword, rest) = line.split_once(' ').unwrap_or((line, ""));
        match keyword {
            "role" => entries.push(Entry::named(rest, "")),
            "controller" => {
                let mut entry = Entry::named(rest, "system:controller:");
                let account = rest.rsplit('/').next().unwrap_or(rest);
                entry.bind(&format!("account={account}"));
                entries.push(entry);
            }
            _ => entries.last_mut().expect("a role comes before its details").add(keyword, rest, line),
        }
    }
    entries
}

impl Entry {
    fn named(place: &'static str, prefix: &str) -> Self {
        let (namespace, name) = place.split_once('/').unwrap_or(("", place));
        Self { namespace, name: format!("{prefix}{name}"), ..Self::default() }
    }

    fn add(&mut self, keyword: &str, rest: &'static str, line: &str) {
        match keyword {
            "for" => self.bind(rest),
            "joins" => self.joins = Some(rest),
            "aggregated" => self.is_aggregated = true,
            "events" => self.rules.push(parse_rule("create edit: events in core events.k8s.io")),
            _ => self.rules.push(parse_rule(line)),
        }
    }

    fn bind(&mut self, text: &str) {
        let (subjects, name) = text.split_once(" as ").unwrap_or((text, &self.name));
        self.binding = Some((name.into(), subjects.split_whitespace().map(parse_subject).collect()));
    }
}

fn parse_subject(word: &str) -> Subject {
    let (kind, api_group, namespace, name) = match word.split_once('=') {
        Some(("user", name)) => ("User", GROUP, "", name),
        Some(("group", name)) => ("Group", GROUP, "", name),
        Some(("account", name)) => ("ServiceAccount", "", "kube-system", name),
        _ => panic!("{word:?} is not a subject"),
    };
    Subject { kind: kind.into(), api_group: api_group.into(), namespace: namespace.into(), name: name.into() }
}

pub fn parse_rule(line: &str) -> PolicyRule {
    let words = |text: &str| Vec::from_iter(text.split_whitespace().map(str::to_owned));
    let (verbs, rest) = line.split_once(": ").expect("a rule has verbs and then a colon");
    let mut verbs = Vec::from_iter(verbs.split_whitespace().map(spell_out).flat_map(words));
    verbs.sort();
    if let Some(paths) = rest.strip_prefix("paths ").or(rest.starts_with('/').then_some(rest)) {
        return PolicyRule { verbs, non_resource_urls: words(paths), ..PolicyRule::default() };
    }
    let (rest, names) = rest.split_once(" named ").unwrap_or((rest, ""));
    let (resources, groups) = rest.split_once(" in ").unwrap_or((rest, "core"));
    let api_groups = groups.split_whitespace().map(|group| if group == "core" { "" } else { group }.into()).collect();
    PolicyRule {
        verbs,
        api_groups,
        resources: with_parts(resources),
        resource_names: words(names),
        ..Default::default()
    }
}

fn spell_out(verb: &str) -> &str {
    match verb {
        "read" => "get list watch",
        "follow" => "list watch",
        "edit" => "patch update",
        "write" => "create delete deletecollection patch update",
        single => single,
    }
}

/// `pods+log+status` is the resource and two subresources, and `pods/log+status` is just those two.
fn with_parts(text: &str) -> Vec<String> {
    let mut resources = Vec::new();
    for word in text.split_whitespace() {
        let (mut parts, main) = (word.split('+'), word.split(['/', '+']).next().unwrap_or(word));
        resources.extend(parts.next().map(str::to_owned));
        resources.extend(parts.map(|part| format!("{main}/{part}")));
    }
    resources
}
