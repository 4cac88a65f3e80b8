//! `$(NAME)` in commands, variables and sub-paths.

/// Replaces each `$(NAME)` that `lookup` knows, and `$$` by `$`. All else stays as it is.
///
/// Gives up once the result passes `most_bytes`: variables that refer to one another can double at each step.
pub fn expand<'a>(text: &str, lookup: impl Fn(&str) -> Option<&'a str>, most_bytes: usize) -> Option<String> {
    let mut result = String::new();
    let mut rest = text;
    let mut may_close = true;
    while let Some((before, after)) = rest.split_once('$') {
        result.push_str(before);
        let reference = after.strip_prefix('(').filter(|_| may_close).map(|inside| inside.split_once(')'));
        may_close &= reference != Some(None);
        rest = match reference.flatten() {
            Some((name, after)) => {
                match lookup(name) {
                    Some(value) => result.push_str(value),
                    None => result.extend(["$(", name, ")"]),
                }
                after
            }
            None => {
                result.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
        if result.len() > most_bytes {
            return None;
        }
    }
    result.push_str(rest);
    Some(result).filter(|result| result.len() <= most_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_references_are_replaced_and_only_once() {
        let lookup =
            |name: &str| [("A", "1"), ("REF", "$(A)")].into_iter().find(|(known, _)| *known == name).map(|it| it.1);
        for (text, expected) in [
            ("$(A)-$(A)", "1-1"),
            ("$(REF)", "$(A)"),
            ("$$(A) $$$(A)", "$(A) $1"),
            ("$(NONE) $() $(A$(A))", "$(NONE) $() $(A$(A))"),
            ("$A ${A} é$é $", "$A ${A} é$é $"),
            ("$(A $$", "$(A $"),
        ] {
            assert_eq!(expand(text, lookup, 100).unwrap(), expected);
        }
        assert_eq!(expand("$(REF)$(REF)", lookup, 7), None);
    }
}
