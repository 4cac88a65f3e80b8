//! `authorizer.group('apps').resource('deployments').check('create').allowed()`.

use std::rc::Rc;

use coracle_api::authentication::UserInfo;
use coracle_api::authorization::{
    ExtraValue, FieldSelectorAttributes, LabelSelectorAttributes, NonResourceAttributes, ResourceAttributes,
    SubjectAccessReviewSpec,
};
use coracle_api::json;
use coracle_api::names::{is_dns_label, is_dns_subdomain};
use serde_json::Value as Json;

use super::{Function, function, run};
use crate::Value::{self, Bool, Decision, String as Text};
use crate::cost::Cost;
use crate::error::{Outcome, failure, no_overload};
use crate::meter::{Meter, SLOT};
use crate::types::{AUTHORIZER, GROUP_CHECK, PATH_CHECK, RESOURCE_CHECK};

const NARROW: &[&str] = &["ResourceCheck string -> ResourceCheck"];

pub static FUNCTIONS: &[Function] = &[
    function(
        ".serviceAccount",
        &["Authorizer string string -> Authorizer"],
        Cost::Unit,
        run! {
            [Value::Check(check), Text(namespace), Text(name)] if check.stage == AUTHORIZER => {
                if !is_dns_label(namespace) || !is_dns_subdomain(name) {
                    return Err(failure("invalid service account name or namespace"));
                }
                Check { account: Some((namespace.clone(), name.clone())), ..(**check).clone() }.into()
            },
        },
    ),
    function(".path", &["Authorizer string -> PathCheck"], Cost::Unit, |args, _| set(args, Part::Path)),
    function(".group", &["Authorizer string -> GroupCheck"], Cost::Unit, |args, _| set(args, Part::Group)),
    function(".resource", &["GroupCheck string -> ResourceCheck"], Cost::Unit, |args, _| set(args, Part::Resource)),
    function(".subresource", NARROW, Cost::Unit, |args, _| set(args, Part::Subresource)),
    function(".namespace", NARROW, Cost::Unit, |args, _| set(args, Part::Namespace)),
    function(".name", NARROW, Cost::Unit, |args, _| set(args, Part::Name)),
    function(".fieldSelector", NARROW, Cost::Selector, |args, _| set(args, Part::FieldSelector)),
    function(".labelSelector", NARROW, Cost::Selector, |args, _| set(args, Part::LabelSelector)),
    function(
        ".check",
        &["T string -> Decision for PathCheck ResourceCheck"],
        Cost::Authorize,
        run! { meter;
            [Value::Check(check), Text(verb)] if [PATH_CHECK, RESOURCE_CHECK].contains(&check.stage) => check.ask(verb, meter)?,
        },
    ),
    function(".allowed", &["Decision -> bool"], Cost::Unit, run!([Decision(it)] => Bool(it.allowed))),
    function(".reason", &["Decision -> string"], Cost::Unit, run!([Decision(it)] => Value::text(&it.reason))),
    function(
        ".errored",
        &["Decision -> bool"],
        Cost::Unit,
        run!([Decision(it)] => Bool(!it.evaluation_error.is_empty())),
    ),
    function(".error", &["Decision -> string"], Cost::Unit, run!([Decision(it)] => Value::text(&it.evaluation_error))),
];

#[derive(Clone, Copy)]
enum Part {
    Path,
    Group,
    Resource,
    Subresource,
    Namespace,
    Name,
    FieldSelector,
    LabelSelector,
}

/// A question for the authorizer, as far as it has been put.
#[derive(Clone, Debug)]
pub struct Check<'a> {
    /// The name of its type.
    pub(crate) stage: &'static str,
    user: &'a Json,
    /// The namespace and name of a service account to ask about in place of the user.
    account: Option<(crate::value::Text<'a>, crate::value::Text<'a>)>,
    parts: [crate::value::Text<'a>; 8],
}

impl<'a> From<Check<'a>> for Value<'a> {
    fn from(check: Check<'a>) -> Self {
        Self::Check(Rc::new(check))
    }
}

impl<'a> Check<'a> {
    /// `authorizer`, for the user of an admission request.
    pub(crate) fn of_user(request: &'a Json) -> Self {
        let parts = [const { crate::value::Text::Borrowed("") }; 8];
        Self { stage: AUTHORIZER, user: &request["userInfo"], account: None, parts }
    }

    /// `authorizer.requestResource`.
    pub(crate) fn of_request(request: &'a Json) -> Self {
        let mut check = Self { stage: RESOURCE_CHECK, ..Self::of_user(request) };
        let asked = |own: &str, matched: &str| request.get(own).unwrap_or(&request[matched]);
        let resource = asked("requestResource", "resource");
        for (part, json) in [
            (Part::Group, &resource["group"]),
            (Part::Resource, &resource["resource"]),
            (Part::Subresource, asked("requestSubResource", "subResource")),
            (Part::Namespace, &request["namespace"]),
            (Part::Name, &request["name"]),
        ] {
            check.parts[part as usize] = crate::value::Text::Borrowed(json.as_str().unwrap_or_default());
        }
        check
    }

    fn part(&self, part: Part) -> String {
        self.parts[part as usize].to_string()
    }

    fn asker(&self) -> Outcome<UserInfo> {
        let Some((namespace, name)) = &self.account else { return json::from_value(self.user).map_err(failure) };
        let (namespace, name) = (&**namespace, &**name);
        Ok(UserInfo {
            username: format!("system:serviceaccount:{namespace}:{name}"),
            groups: vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")],
            ..UserInfo::default()
        })
    }

    fn resource(&self, verb: &str) -> ResourceAttributes {
        let selector = |part| Some(self.part(part)).filter(|text| !text.is_empty());
        ResourceAttributes {
            verb: verb.into(),
            group: self.part(Part::Group),
            version: "*".into(),
            resource: self.part(Part::Resource),
            subresource: self.part(Part::Subresource),
            namespace: self.part(Part::Namespace),
            name: self.part(Part::Name),
            field_selector: selector(Part::FieldSelector)
                .map(|raw_selector| Box::new(FieldSelectorAttributes { raw_selector, requirements: Vec::new() })),
            label_selector: selector(Part::LabelSelector)
                .map(|raw_selector| Box::new(LabelSelectorAttributes { raw_selector, requirements: Vec::new() })),
        }
    }

    fn ask(&self, verb: &str, meter: &mut Meter) -> Outcome<Value<'a>> {
        let UserInfo { username: user, uid, groups, extra } = self.asker()?;
        let extra = extra.into_iter().map(|(key, values)| (key, ExtraValue { items: values.items })).collect();
        let mut question = SubjectAccessReviewSpec { user, uid, groups, extra, ..Default::default() };
        if self.stage == PATH_CHECK {
            let path = NonResourceAttributes { path: self.part(Part::Path), verb: required(verb)?.into() };
            question.non_resource_attributes = Some(Box::new(path));
        } else {
            question.resource_attributes = Some(Box::new(self.resource(verb)));
        }
        meter.exert(SLOT + self.parts.iter().map(|part| part.len()).sum::<usize>())?;
        let decisions = meter.decisions.ok_or_else(|| failure("there is no authorizer here"))?;
        Ok(Decision(Rc::new(decisions.answer(question)?)))
    }
}

fn required(text: &str) -> Outcome<&str> {
    if text.trim().is_empty() { Err(failure("a path, a resource or a verb must not be empty")) } else { Ok(text) }
}

fn set<'a>(args: &[Value<'a>], part: Part) -> Outcome<Value<'a>> {
    let [Value::Check(check), Text(text)] = args else { return no_overload() };
    let stage = match (check.stage, part) {
        (AUTHORIZER, Part::Path) => required(text).map(|_| PATH_CHECK)?,
        (AUTHORIZER, Part::Group) => GROUP_CHECK,
        (GROUP_CHECK, Part::Resource) => required(text).map(|_| RESOURCE_CHECK)?,
        (_, Part::Path | Part::Group | Part::Resource) => return no_overload(),
        (RESOURCE_CHECK, _) => RESOURCE_CHECK,
        _ => return no_overload(),
    };
    let mut check = Check { stage, ..(**check).clone() };
    check.parts[part as usize] = text.clone();
    Ok(check.into())
}
