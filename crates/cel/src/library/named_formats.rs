//! `format.dns1123Label().validate(name)`: the forms that the API's own names take.

use coracle_api::names::{is_dns_label, is_dns_subdomain, is_label_value, is_qualified_name};

use super::{Function, function, run};
use crate::Value::{self, Format, String as Text};
use crate::cost::Cost;
use crate::formats;
use crate::value::List;

#[derive(Debug)]
pub struct NamedFormat {
    name: &'static str,
    accepts: fn(&str) -> bool,
    complaint: &'static str,
}

macro_rules! named_formats {
    ($($name:literal: $accepts:expr, $what:expr;)*) => {
        static FORMATS: &[NamedFormat] = &[$(NamedFormat { name: $name, accepts: $accepts, complaint: $what }),*];

        pub static FUNCTIONS: &[Function] = &[
            function("format.named", &["string -> optional<NamedFormat>"], Cost::Unit, run!([Text(name)] => {
                Value::optional(named(name))
            })),
            function(".validate", &["NamedFormat string -> optional<list<string>>"], Cost::Validate, run! {
                [Format(format), Text(text)] => format.validate(text),
            }),
            $(function(concat!("format.", $name), &["-> NamedFormat"], Cost::Unit, run!([] => {
                named($name).expect("the name is from the same list")
            })),)*
        ];
    };
}

const LABEL: &str = "must be a lowercase RFC 1123 label of at most 63 characters: a-z, 0-9 and inner '-'";
const SUBDOMAIN: &str =
    "must be a lowercase RFC 1123 subdomain of at most 253 characters: a-z, 0-9 and inner '-' or '.'";
const OLD_LABEL: &str =
    "must be a DNS-1035 label of at most 63 characters: a-z, 0-9 and inner '-', starting with a letter";

named_formats! {
    "dns1123Label": is_dns_label, LABEL;
    "dns1123Subdomain": is_dns_subdomain, SUBDOMAIN;
    "dns1035Label": is_old_label, OLD_LABEL;
    "dns1123LabelPrefix": |text| is_dns_label(&completed(text)), LABEL;
    "dns1123SubdomainPrefix": |text| is_dns_subdomain(&completed(text)), SUBDOMAIN;
    "dns1035LabelPrefix": |text| is_old_label(&completed(text)), OLD_LABEL;
    "qualifiedName": is_qualified_name, "must be a name of at most 63 characters, which a domain and '/' may precede";
    "labelValue": is_label_value, "must have at most 63 letters, digits and inner '-', '_' or '.'";
    "uri": |text| has("uri", text), "invalid URI";
    "uuid": |text| has("uuid", text), "does not match the UUID format";
    "byte": |text| has("byte", text), "invalid base64";
    "date": |text| has("date", text), "invalid date";
    "datetime": |text| has("date-time", text), "invalid datetime";
}

impl NamedFormat {
    fn validate<'a>(&self, text: &str) -> Value<'a> {
        Value::optional((!(self.accepts)(text)).then(|| List::of(vec![Value::borrowed(self.complaint)])))
    }
}

fn named<'a>(name: &str) -> Option<Value<'a>> {
    FORMATS.iter().find(|format| format.name == name).map(Format)
}

fn has(format: &str, text: &str) -> bool {
    formats::check(format, text) == Some(true)
}

fn is_old_label(text: &str) -> bool {
    is_dns_label(text) && text.starts_with(|first: char| first.is_ascii_lowercase())
}

/// A prefix may end with a dash, since something will follow it.
fn completed(prefix: &str) -> String {
    prefix.strip_suffix('-').filter(|stem| !stem.is_empty()).map_or_else(|| prefix.into(), |stem| format!("{stem}a"))
}
