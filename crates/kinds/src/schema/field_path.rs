//! Paths such as `.spec.labels['a.b']` that name one field which a schema declares.

use super::Schema;

/// The field that `path` names below `schema`, and its path as a cause spells it.
pub fn resolve<'s>(mut schema: &'s Schema, mut path: &str) -> Result<(&'s Schema, String), &'static str> {
    let mut spelled = String::new();
    while !path.is_empty() {
        let name;
        (name, path) = step(path).ok_or("must be made of steps such as .name and ['name']")?;
        let is_map = schema.properties.is_empty();
        schema = schema.member(&name).ok_or("does not refer to a valid field")?;
        spelled += &match (is_map, spelled.is_empty()) {
            (true, _) => format!("[{name}]"),
            (false, true) => name,
            (false, false) => format!(".{name}"),
        };
    }
    Ok((schema, spelled))
}

/// The name in the first step, and the steps that follow it.
fn step(path: &str) -> Option<(String, &str)> {
    if let Some(rest) = path.strip_prefix('.') {
        let (name, rest) = rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len()));
        return (!name.is_empty()).then(|| (name.into(), rest));
    }
    let (mut name, mut letters) = (String::new(), path.strip_prefix("['")?.chars());
    loop {
        name.push(match letters.next()? {
            '\'' => return Some((name, letters.as_str().strip_prefix(']')?)),
            '\\' => match letters.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                same @ ('\'' | '\\') => same,
                _ => return None,
            },
            plain => plain,
        });
    }
}
