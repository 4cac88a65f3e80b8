//! Rust names for the table's names.

/// The module of a message: its group, with the version only where two versions are served.
pub fn module(message: &str) -> &str {
    let package = message.rsplit_once('.').map_or("", |(package, _)| package);
    let mut parts = package.rsplit('.');
    match (parts.next(), parts.next()) {
        (Some("v1"), Some("autoscaling")) => "autoscaling_v1",
        (Some("v1" | "v2" | "v1beta1"), Some(group)) | (Some(group), _) => group,
        (None, _) => "",
    }
}

pub fn short(message: &str) -> &str {
    message.rsplit('.').next().unwrap_or(message)
}

pub fn static_name(message: &str) -> String {
    format!("{}_{}", module(message), snake(short(message))).to_uppercase()
}

pub fn field(name: &str) -> String {
    match snake(name) {
        keyword if ["continue", "enum", "ref", "type"].contains(&keyword.as_str()) => format!("r#{keyword}"),
        plain => plain,
    }
}

/// `micro-time` and `merge,retainKeys` become `MicroTime` and `MergeRetainKeys`.
pub fn variant(value: &str) -> String {
    value.split(['-', ',']).map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

/// `podCIDRs` becomes `pod_cidrs` and `insecureSkipTLSVerify` becomes `insecure_skip_tls_verify`.
fn snake(name: &str) -> String {
    let name = name.replace('$', "").replace('-', "_").replace("APIV3", "ApiV3").replace("jSON", "json");
    let letters: Vec<char> = name.chars().collect();
    let mut out = String::new();
    for (at, letter) in letters.iter().enumerate() {
        if at > 0 && letter.is_uppercase() {
            let rest = &letters[at + 1..];
            let starts_word = rest.first().is_some_and(|next| next.is_lowercase()) && rest != ['s'];
            if !letters[at - 1].is_uppercase() || starts_word {
                out.push('_');
            }
        }
        out.push(letter.to_ascii_lowercase());
    }
    out
}
