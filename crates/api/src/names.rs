//! The syntax of names and labels.

fn is_word(text: &str, most: usize, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.len() <= most
        && bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_lower_alphanumeric(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

/// An RFC 1123 label, such as a namespace's name.
pub fn is_dns_label(text: &str) -> bool {
    is_word(text, 63, is_lower_alphanumeric, b"-")
}

/// An RFC 1123 subdomain, such as a pod's name. Kubernetes does not limit the length of its parts.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_word(part, 253, is_lower_alphanumeric, b"-"))
}

/// A label's key: a name, with an optional domain and a slash before it.
pub fn is_qualified_name(text: &str) -> bool {
    let (has_valid_prefix, name) =
        text.split_once('/').map_or((true, text), |(domain, name)| (is_dns_subdomain(domain), name));
    has_valid_prefix && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text, 63, u8::is_ascii_alphanumeric, b"-_.")
}
