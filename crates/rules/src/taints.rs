use coracle_api::core::{Taint, Toleration};

/// Whether one toleration covers a taint. An empty key or effect stands for all.
pub fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    (toleration.effect.is_empty() || toleration.effect == taint.effect)
        && (toleration.key.is_empty() || toleration.key == taint.key)
        && match toleration.operator.as_str() {
            "Exists" => true,
            "" | "Equal" => toleration.value == taint.value,
            _ => false,
        }
}

/// The taints with one of `effects` that none of the tolerations covers.
pub fn untolerated<'a>(
    taints: &'a [Taint],
    effects: &[&str],
    tolerations: &[Toleration],
) -> impl Iterator<Item = &'a Taint> {
    let in_force = taints.iter().filter(move |taint| effects.contains(&taint.effect.as_str()));
    in_force.filter(move |taint| !tolerations.iter().any(|toleration| tolerates(toleration, taint)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toleration_covers_a_taint_that_agrees_with_all_it_states() {
        let taint = Taint { key: "gpu".into(), value: "yes".into(), effect: "NoSchedule".into(), time_added: None };
        for (fields, expected) in [
            (["", "Exists", "", ""], true),
            (["gpu", "Exists", "", "NoSchedule"], true),
            (["gpu", "", "yes", ""], true),
            (["gpu", "Equal", "", ""], false),
            (["gpu", "Exists", "", "NoExecute"], false),
            (["tpu", "Exists", "", ""], false),
            (["gpu", "Like", "yes", ""], false),
        ] {
            let [key, operator, value, effect] = fields.map(String::from);
            let toleration = Toleration { key, operator, value, effect, toleration_seconds: None };
            assert_eq!(tolerates(&toleration, &taint), expected, "{fields:?}");
        }
    }
}
