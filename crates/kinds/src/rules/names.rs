//! The forms that names take.

use coracle_api::names::{is_dns_label, is_dns_subdomain, is_label_value};

use crate::check::{Verdict, must};

pub const MAX_LABEL: usize = 63;
pub const MAX_SUBDOMAIN: usize = 253;

pub fn at_most(text: &str, most: usize) -> Verdict {
    if text.len() <= most { Ok(()) } else { Err(format!("must be no more than {most} characters").into()) }
}

/// Text that is longer than `most` is cut to just over that, so it is cheap to copy and still too long.
pub fn clipped(text: &str, most: usize) -> &str {
    &text[..text.ceil_char_boundary(most + 1)]
}

/// Whether `text` is made of a-z and 0-9, with `punctuation` allowed anywhere but at its ends.
pub fn is_lower_word(text: &str, punctuation: &[char]) -> bool {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|each| plain(each) || punctuation.contains(&each))
}

pub fn dns_label(name: &str) -> Verdict {
    at_most(name, MAX_LABEL)?;
    must(is_dns_label(name), "must be a lowercase RFC 1123 label: a-z, 0-9 and inner '-', as in 'my-name'")
}

pub fn dns_1035_label(name: &str) -> Verdict {
    at_most(name, MAX_LABEL)?;
    let holds = is_dns_label(name) && name.starts_with(|first: char| first.is_ascii_lowercase());
    must(holds, "must be a DNS-1035 label: a-z, 0-9 and inner '-', starting with a letter, as in 'my-name'")
}

pub fn dns_subdomain(name: &str) -> Verdict {
    at_most(name, MAX_SUBDOMAIN)?;
    must(
        is_dns_subdomain(name),
        "must be a lowercase RFC 1123 subdomain: a-z, 0-9 and inner '-' or '.', as in 'example.com'",
    )
}

pub fn wildcard_subdomain(name: &str) -> Verdict {
    at_most(name, MAX_SUBDOMAIN)?;
    dns_subdomain(name.strip_prefix("*.").ok_or("must start with '*.', as in '*.example.com'")?)
}

/// A subdomain of three labels or more, as the names of webhooks are.
pub fn fully_qualified_name(name: &str) -> Verdict {
    dns_subdomain(name)?;
    must(name.split('.').count() >= 3, "must be a domain of three or more labels")
}

pub fn fully_qualified_domain(name: &str) -> Verdict {
    let name = name.strip_suffix('.').unwrap_or(name);
    dns_subdomain(name)?;
    must(name.contains('.'), "must be a domain of two or more labels")?;
    name.split('.').try_for_each(dns_label)
}

/// A path under a domain, such as `example.com/controller`.
pub fn domain_prefixed_path(name: &str) -> Verdict {
    let parts = name.split_once('/').filter(|(domain, path)| !domain.is_empty() && !path.is_empty());
    let (domain, path) = parts.ok_or("must be a domain and a path, as in 'example.com/name'")?;
    dns_subdomain(domain)?;
    must(is_alphanumeric_or(path, b"/-._~%!$&'()*+,;=:"), "must have only characters of a URL path after the domain")
}

/// A name with an optional domain before it, as the keys of labels are.
pub fn qualified_name(name: &str) -> Verdict {
    let local = match name.split_once('/') {
        Some((prefix, local)) => dns_subdomain(prefix).map(|()| local).map_err(|rule| format!("prefix part {rule}"))?,
        None => name,
    };
    must(!local.is_empty(), "name part must be non-empty")?;
    Ok(label_value(local).map_err(|rule| format!("name part {rule}"))?)
}

pub fn label_value(value: &str) -> Verdict {
    at_most(value, MAX_LABEL)?;
    must(is_label_value(value), "must consist of letters, digits and inner '-', '_' or '.'")
}

/// Applies `rule` to `name` in lower case.
pub fn ignoring_case(name: &str, rule: fn(&str) -> Verdict) -> Verdict {
    rule(name).or_else(|_| rule(&name.to_lowercase()))
}

pub fn annotation_key(key: &str) -> Verdict {
    ignoring_case(key, qualified_name)
}

/// Anything that can stand between two slashes of a URL.
pub fn path_segment(name: &str) -> Verdict {
    must(name != "." && name != "..", "may not be '.' or '..'")?;
    must(!name.contains(['/', '%']), "may not contain '/' or '%'")
}

/// The key of a ConfigMap or a Secret, which becomes the name of a file.
pub fn config_key(key: &str) -> Verdict {
    at_most(key, MAX_SUBDOMAIN)?;
    must(is_alphanumeric_or(key, b"-._"), "must consist of letters, digits, '-', '_' or '.'")?;
    must(key != "." && !key.starts_with(".."), "must not be '.' or start with '..'")
}

pub fn c_identifier(name: &str) -> Verdict {
    let holds = is_alphanumeric_or(name, b"_") && !name.starts_with(|first: char| first.is_ascii_digit());
    must(holds, "must be a C identifier: letters, digits and '_', not starting with a digit")
}

pub fn http_header_name(name: &str) -> Verdict {
    must(is_alphanumeric_or(name, b"-"), "must consist of letters, digits or '-'")
}

/// Whether `text` has at least one character, and only letters, digits and `others`.
pub fn is_alphanumeric_or(text: &str, others: &[u8]) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_accepts_its_names_and_refuses_near_misses() {
        type Row<'a> = (fn(&str) -> Verdict, &'a [&'a str], &'a [&'a str]);
        let long = "a".repeat(64);
        let table: &[Row] = &[
            (dns_label, &["a", "0-a", &long[1..]], &["", "A", "-a", "a-", "a.b", "é", &long]),
            (dns_1035_label, &["a0"], &["0a", ""]),
            (dns_subdomain, &["a.b-c", &long], &["", ".a", "a.", "a..b", "a.-b", "a_b"]),
            (wildcard_subdomain, &["*.a"], &["a", "*", "*.", "*.*.a"]),
            (fully_qualified_name, &["a.b.c"], &["a.b"]),
            (fully_qualified_domain, &["a.b", "a.b."], &["a", "a."]),
            (domain_prefixed_path, &["a.io/b/c"], &["a.io", "a.io/", "/b", "a.io/b c"]),
            (qualified_name, &["A_b", "a.io/B"], &["", "/a", "a/", "a/b/c", "A/b", "_a", &long]),
            (annotation_key, &["A.io/b"], &["a b"]),
            (label_value, &["", "A.b"], &["a/b", ".a", &long]),
            (path_segment, &["a:b", "..a"], &[".", "..", "a/b", "a%"]),
            (config_key, &[".a", "a..b", "_"], &["", ".", "..a", "a/b"]),
            (c_identifier, &["_a1"], &["1a", "a-b", ""]),
        ];
        for (rule, good, bad) in table {
            good.iter().for_each(|name| assert_eq!(rule(name), Ok(()), "{name}"));
            bad.iter().for_each(|name| assert!(rule(name).is_err(), "{name}"));
        }
    }
}
