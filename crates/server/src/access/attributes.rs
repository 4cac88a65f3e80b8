//! What a request asks for, in the terms in which access is granted.

use std::{borrow::Cow, fmt::Write};

use coracle_api::{
    ApiError,
    authentication::UserInfo,
    authorization::{
        FieldSelectorAttributes, LabelSelectorAttributes, NonResourceAttributes, ResourceAttributes,
        SubjectAccessReviewSpec,
    },
    meta::{FieldSelectorRequirement, LabelSelectorRequirement},
    request::{Action, Request, Target},
    selector::{FieldTerm, Operator, Requirement, Selector, parse_fields},
    table::Resource,
};

use super::Decision;

/// Parts that a request does not have are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes<'a> {
    pub verb: &'a str,
    /// Given if the request is for no resource. It then has only this and a verb.
    pub path: Option<&'a str>,
    pub group: &'a str,
    pub version: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: Cow<'a, str>,
    pub field_selector: Cow<'a, str>,
    pub label_selector: Cow<'a, str>,
}

impl<'a> Attributes<'a> {
    pub fn on(verb: &'a str, resource: &Resource, namespace: &'a str, name: &'a str) -> Self {
        let (group, version, resource) = (resource.group, resource.version, resource.name);
        // A namespace counts as being within itself, so that a RoleBinding can grant access to it.
        let namespace = if (group, resource) == ("", "namespaces") { name } else { namespace };
        Self { verb, group, version, resource, namespace, name: name.into(), ..Self::default() }
    }

    pub fn of_target(verb: &'a str, target: &'a Target, field_selector: &'a str, label_selector: &'a str) -> Self {
        let Target { resource, namespace, name, subresource } = target;
        let (group, version, resource) = (&*resource.group, &*resource.version, &*resource.plural);
        let namespace = if (group, resource) == ("", "namespaces") && namespace.is_empty() { name } else { namespace };
        let mut wanted =
            Self { verb, group, version, resource, subresource, namespace, name: name.into(), ..Self::default() };
        if matches!(verb, "list" | "watch" | "deletecollection") {
            (wanted.field_selector, wanted.label_selector) = (field_selector.into(), label_selector.into());
        }
        if name.is_empty() && matches!(verb, "list" | "watch") {
            wanted.name = wanted.required_field("metadata.name").unwrap_or_default().into();
        }
        wanted
    }

    pub fn of_request(Request { target, action }: &'a Request) -> Self {
        match action {
            Action::List(options) | Action::Watch(options) | Action::DeleteCollection(_, options) => {
                Self::of_target(action.verb(), target, &options.field_selector, &options.label_selector)
            }
            _ => Self::of_target(action.verb(), target, "", ""),
        }
    }

    pub fn of_review(review: &'a SubjectAccessReviewSpec) -> Self {
        match (&review.resource_attributes, &review.non_resource_attributes) {
            (Some(asked), _) => Self {
                verb: &asked.verb,
                path: None,
                group: &asked.group,
                version: if asked.version.is_empty() { "*" } else { &asked.version },
                resource: &asked.resource,
                subresource: &asked.subresource,
                namespace: &asked.namespace,
                name: (&asked.name).into(),
                field_selector: (asked.field_selector.as_ref())
                    .map(|it| selector_text(&it.raw_selector, &it.requirements, field_term))
                    .unwrap_or_default(),
                label_selector: (asked.label_selector.as_ref())
                    .map(|it| selector_text(&it.raw_selector, &it.requirements, label_term))
                    .unwrap_or_default(),
            },
            (None, Some(asked)) => Self { verb: &asked.verb, path: Some(&asked.path), ..Self::default() },
            (None, None) => Self { path: Some(""), ..Self::default() },
        }
    }

    /// The same question for another server. A selector that does not parse limits nothing, and is left out.
    pub fn to_review(&self, user: &UserInfo) -> SubjectAccessReviewSpec {
        let extra = user
            .extra
            .iter()
            .map(|(key, values)| (key.clone(), coracle_api::authorization::ExtraValue { items: values.items.clone() }));
        let resource = || ResourceAttributes {
            namespace: self.namespace.into(),
            verb: self.verb.into(),
            group: self.group.into(),
            version: self.version.into(),
            resource: self.resource.into(),
            subresource: self.subresource.into(),
            name: self.name.to_string(),
            field_selector: self.field_requirements().map(Box::new),
            label_selector: self.label_requirements().map(Box::new),
        };
        let path = |path: &str| NonResourceAttributes { path: path.into(), verb: self.verb.into() };
        SubjectAccessReviewSpec {
            resource_attributes: self.path.is_none().then(|| resource().into()),
            non_resource_attributes: self.path.map(|it| path(it).into()),
            user: user.username.clone(),
            groups: user.groups.clone(),
            extra: extra.collect(),
            uid: user.uid.clone(),
        }
    }

    /// Whether the response may stay open for as long as the client likes.
    pub fn is_long_running(&self) -> bool {
        self.verb == "watch" || matches!(self.subresource, "attach" | "exec" | "log" | "portforward" | "proxy")
    }

    /// The value that the field selector demands of this field.
    pub fn required_field(&self, field: &str) -> Option<String> {
        let terms = parse_fields(&self.field_selector).ok()?;
        terms.into_iter().find(|term| term.equal && term.field == field).map(|term| term.value)
    }

    /// Clients match on these words.
    pub fn refusal(&self, user: &UserInfo, decision: &Decision) -> ApiError {
        let Self { verb, group, resource, subresource, namespace, name, .. } = self;
        let who = &user.username;
        let mut message = match self.path {
            Some(path) => format!("forbidden: User {who:?} cannot {verb} path {path:?}"),
            None => {
                let qualified = if group.is_empty() { resource.to_string() } else { format!("{resource}.{group}") };
                let what = if name.is_empty() { qualified } else { format!("{qualified} {name:?}") };
                let part =
                    if subresource.is_empty() { resource.to_string() } else { format!("{resource}/{subresource}") };
                let scope = match namespace {
                    &"" => "at the cluster scope".into(),
                    _ => format!("in the namespace {namespace:?}"),
                };
                format!(
                    "{what} is forbidden: User {who:?} cannot {verb} resource {part:?} in API group {group:?} {scope}"
                )
            }
        };
        if !decision.reason.is_empty() {
            _ = write!(message, ": {}", decision.reason);
        }
        let mut error = ApiError::new(403, "Forbidden", message);
        let details = error.details_mut();
        (details.group, details.kind, details.name) = (group.to_string(), resource.to_string(), name.to_string());
        error
    }

    fn field_requirements(&self) -> Option<FieldSelectorAttributes> {
        let requirement = |FieldTerm { field, equal, value }| FieldSelectorRequirement {
            key: field,
            operator: if equal { "In" } else { "NotIn" }.into(),
            values: vec![value],
        };
        let requirements = Vec::from_iter(parse_fields(&self.field_selector).ok()?.into_iter().map(requirement));
        (!requirements.is_empty()).then(|| FieldSelectorAttributes { requirements, raw_selector: String::new() })
    }

    fn label_requirements(&self) -> Option<LabelSelectorAttributes> {
        let selector: Selector = self.label_selector.parse().ok()?;
        let requirements = Vec::from_iter(selector.requirements().iter().filter_map(|it| {
            let mut named = ["In", "NotIn", "Exists", "DoesNotExist"].into_iter();
            let operator = match it.operator {
                Operator::Equals => Operator::In,
                Operator::NotEquals => Operator::NotIn,
                other => other,
            };
            let operator = named.find(|name| Operator::named(name) == Some(operator))?.into();
            Some(LabelSelectorRequirement { key: it.key.clone(), operator, values: it.values.clone() })
        }));
        (!requirements.is_empty()).then(|| LabelSelectorAttributes { requirements, raw_selector: String::new() })
    }
}

/// The names of a review's selectors that cannot be used in full.
pub fn unusable_selectors(asked: &ResourceAttributes) -> impl Iterator<Item = &'static str> {
    let fields = asked.field_selector.as_ref().filter(|it| {
        parse_fields(&it.raw_selector).is_err() || it.requirements.iter().any(|it| field_term(it).is_none())
    });
    let labels = asked.label_selector.as_ref().filter(|it| {
        it.raw_selector.parse::<Selector>().is_err() || it.requirements.iter().any(|it| label_term(it).is_none())
    });
    fields.map(|_| "fieldSelector").into_iter().chain(labels.map(|_| "labelSelector"))
}

fn field_term(FieldSelectorRequirement { key, operator, values }: &FieldSelectorRequirement) -> Option<String> {
    let [value] = &values[..] else { return None };
    let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    match &**operator {
        _ if key.contains(['\\', ',', '=', '!']) => None,
        "In" => Some(format!("{key}={value}")),
        "NotIn" => Some(format!("{key}!={value}")),
        _ => None,
    }
}

fn label_term(LabelSelectorRequirement { key, operator, values }: &LabelSelectorRequirement) -> Option<String> {
    Requirement::new(key, Operator::named(operator)?, values.clone()).ok()?;
    match &**operator {
        "In" | "NotIn" => Some(format!("{key} {} ({})", operator.to_lowercase(), values.join(","))),
        "Exists" => Some(key.clone()),
        "DoesNotExist" => Some(format!("!{key}")),
        _ => None,
    }
}

/// A requirement that has no term is dropped, which only widens what is asked for.
fn selector_text<'a, R>(raw: &'a str, requirements: &[R], term: fn(&R) -> Option<String>) -> Cow<'a, str> {
    if raw.is_empty() { Vec::from_iter(requirements.iter().filter_map(term)).join(",").into() } else { raw.into() }
}

#[cfg(test)]
mod tests {
    use coracle_api::{Kind, core::Pod};

    use super::*;

    #[test]
    fn only_a_list_or_a_watch_takes_its_name_from_the_selector() {
        let target = Target::new(Pod::RESOURCE, "a", "");
        let name = |verb, selector| Attributes::of_target(verb, &target, selector, "").name.into_owned();
        assert_eq!(["list", "watch"].map(|verb| name(verb, "status.phase=x,metadata.name==web")), ["web", "web"]);
        assert_eq!(["create", "deletecollection"].map(|verb| name(verb, "metadata.name=web")), ["", ""]);
        assert_eq!(["metadata.name!=web", "metadata.name=web,oops"].map(|it| name("list", it)), ["", ""]);
    }

    #[test]
    fn a_question_survives_the_way_through_a_review() {
        let target = Target::new(Pod::RESOURCE, "a", "");
        let asked = Attributes::of_target("list", &target, r"spec.nodeName=a\,b,status.phase!=x", "app in (a,b),!old");
        assert_eq!(Attributes::of_review(&asked.to_review(&UserInfo::default())), asked);
    }
}
