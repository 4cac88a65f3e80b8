//! URLs as Go reads them in a request: an absolute one or an absolute path, with nothing normalized but the scheme.

use std::collections::BTreeMap;
use std::rc::Rc;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode, utf8_percent_encode};

use super::{Function, function, run};
use crate::Value::{self, Bool, String as Text};
use crate::cost::Cost;
use crate::error::{Outcome, failure};
use crate::meter::{Meter, SLOT};
use crate::value::{Key, List, Map};

const ESCAPED_IN_PATH: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');
const PART: &[&str] = &["URL -> string"];

pub static FUNCTIONS: &[Function] = &[
    function(
        "url",
        &["string -> URL"],
        Cost::Rewrite,
        run!([Text(text)] => {
            let url = Url::parse(text).ok_or_else(|| failure(format_args!("{:?} is not a URL or an absolute path", &**text)));
            Value::Url(Rc::new(url?))
        }),
    ),
    function("isURL", &["string -> bool"], Cost::Unit, run!([Text(text)] => Bool(Url::parse(text).is_some()))),
    function(".getScheme", PART, Cost::Unit, run!([Value::Url(url)] => Value::text(&url.scheme))),
    function(".getHost", PART, Cost::Unit, run!([Value::Url(url)] => Value::text(&url.host))),
    function(
        ".getHostname",
        PART,
        Cost::Unit,
        run!([Value::Url(url)] => {
            Value::text(split_port(&url.host).0.trim_matches(['[', ']']))
        }),
    ),
    function(".getPort", PART, Cost::Unit, run!([Value::Url(url)] => Value::text(split_port(&url.host).1))),
    function(
        ".getEscapedPath",
        PART,
        Cost::Unit,
        run!([Value::Url(url)] => {
            Value::text(&escaped(&url.path))
        }),
    ),
    function(
        ".getQuery",
        &["URL -> map<string,list<string>>"],
        Cost::Unit,
        run!(meter; [Value::Url(url)] => {
            parameters(&url.query, meter)?
        }),
    ),
];

#[derive(Debug, PartialEq)]
pub struct Url {
    scheme: String,
    host: String,
    path: String,
    query: String,
    after_scheme: String,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (scheme, after_scheme) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let rest = after_scheme.split('#').next()?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None if rest.starts_with('/') || text == "*" => ("", rest),
            // As in `mailto:someone`, which has no path.
            None if !scheme.is_empty() => ("", ""),
            None => return None,
        };
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let valid = !text.contains(|each: char| each.is_ascii_control())
            && has_only(user, "-._:~!$&'()*+,;=%@")
            && is_host(host)
            && (authority.is_empty() || !path.is_empty() || !after_scheme[rest.len()..].starts_with('#'))
            && [user, path].into_iter().all(has_whole_escapes);
        valid.then(|| Self {
            scheme: scheme.to_ascii_lowercase(),
            host: host.into(),
            path: path.into(),
            query: query.into(),
            after_scheme: after_scheme.into(),
        })
    }

    pub(crate) fn length(&self) -> usize {
        self.scheme.len() + self.after_scheme.len()
    }
}

/// A path keeps its spelling unless something in it needs escaping.
fn escaped(path: &str) -> String {
    const RESPELLED: &AsciiSet = &ESCAPED_IN_PATH.add(b'%').add(b'?').add(b'#').add(b'[').add(b']');
    if utf8_percent_encode(path, ESCAPED_IN_PATH).to_string() == path {
        return path.into();
    }
    percent_encode(&Vec::from_iter(percent_decode_str(path)), RESPELLED).to_string()
}

fn has_only(text: &str, punctuation: &str) -> bool {
    text.chars().all(|each| each.is_ascii_alphanumeric() || punctuation.contains(each))
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic()) && has_only(text, "+-.")
}

fn is_host(host: &str) -> bool {
    let (name, port) = split_port(host);
    let punctuation = if name.starts_with('[') { "-._:[]%" } else { "-._~!$&'()*+,;=:<>\"" };
    name.starts_with('[') == name.ends_with(']')
        && name.split(|each: char| !each.is_ascii()).all(|part| has_only(part, punctuation))
        && port.bytes().all(|byte| byte.is_ascii_digit())
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, ""))
}

fn has_whole_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|rest| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}

fn parameters<'a>(query: &str, meter: &mut Meter) -> Outcome<Value<'a>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    let pairs = query.split('&').filter(|pair| !pair.contains(';') && has_whole_escapes(pair));
    for (name, value) in pairs.flat_map(|pair| form_urlencoded::parse(pair.as_bytes())) {
        meter.exert(8 * SLOT + name.len() + value.len())?;
        values.entry(Key::new(Value::text(&name))?).or_default().push(Value::text(&value));
    }
    Ok(Map::of(values.into_iter().map(|(name, values)| (name, List::of(values))).collect()))
}
