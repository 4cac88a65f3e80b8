//! The built-in IngressClass, and which Ingresses are the controller's.

use coracle_api::meta::ObjectMeta;
use coracle_api::networking::{IngressClass, IngressClassSpec};

pub const NAME: &str = "coracle";
const CONTROLLER: &str = "coracle.dev/ingress";
const IS_DEFAULT: &str = "ingressclass.kubernetes.io/is-default-class";
/// Tells a class that stood back from one that a user has unmarked, which must stay so.
const STOOD_BACK_FOR: &str = "coracle.dev/stood-back-for";

pub fn is_ours(class: &IngressClass) -> bool {
    class.spec.controller == CONTROLLER
}

fn is_default(class: &IngressClass) -> bool {
    class.metadata.annotations.get(IS_DEFAULT).is_some_and(|value| value == "true")
}

/// Whether an Ingress that asks for this class is served. One that asks for none follows the default.
pub fn serves(classes: &[IngressClass], wanted: Option<&str>) -> bool {
    match wanted {
        Some(name) => classes.iter().any(|class| class.metadata.name == name && is_ours(class)),
        None => classes.iter().any(is_default) && classes.iter().filter(|class| is_default(class)).all(is_ours),
    }
}

/// The built-in class as it has to be written, if it is not right as it is.
pub fn plan(classes: &[IngressClass]) -> Option<IngressClass> {
    let stored = classes.iter().find(|class| class.metadata.name == NAME);
    let mut wanted = Some(stored.cloned().unwrap_or_else(manifest)).filter(is_ours)?;
    let rival = classes.iter().find(|class| class.metadata.name != NAME && is_default(class));
    let was_default = is_default(&wanted);
    let annotations = &mut wanted.metadata.annotations;
    match rival {
        Some(rival) if was_default || annotations.contains_key(STOOD_BACK_FOR) => {
            annotations.insert(IS_DEFAULT.into(), "false".into());
            annotations.insert(STOOD_BACK_FOR.into(), rival.metadata.name.clone());
        }
        None if annotations.remove(STOOD_BACK_FOR).is_some() => {
            _ = annotations.insert(IS_DEFAULT.into(), "true".into())
        }
        _ => {}
    }
    (stored != Some(&wanted)).then_some(wanted)
}

fn manifest() -> IngressClass {
    let annotations = [(IS_DEFAULT.into(), "true".into())].into();
    IngressClass {
        metadata: ObjectMeta { name: NAME.into(), annotations, ..ObjectMeta::default() },
        spec: IngressClassSpec { controller: CONTROLLER.into(), parameters: None },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn class(name: &str, controller: &str, default: bool) -> IngressClass {
        let metadata = format!("name: {name}, annotations: {{{IS_DEFAULT}: '{default}'}}");
        crate::parse(&format!("metadata: {{{metadata}}}, spec: {{controller: {controller}}}"))
    }

    #[test]
    fn the_class_stands_back_for_another_default_and_returns_after_it() {
        let (made, rival) = (plan(&[]).unwrap(), class("nginx", "k8s.io/nginx", true));
        assert!(is_default(&made));
        assert_eq!(plan(&[made.clone(), class("nginx", "k8s.io/nginx", false)]), None);

        let behind = plan(&[made.clone(), rival.clone()]).unwrap();
        assert!(!is_default(&behind));
        assert_eq!(plan(std::slice::from_ref(&rival)).as_ref(), Some(&behind));
        assert_eq!(plan(&[behind.clone(), rival]), None);
        assert_eq!(plan(&[behind]), Some(made));
    }

    #[test]
    fn what_a_user_has_chosen_stays() {
        let unmarked = class(NAME, CONTROLLER, false);
        assert_eq!(plan(&[unmarked.clone(), class("nginx", "k8s.io/nginx", true)]), None);
        assert_eq!(plan(&[unmarked]), None);
        assert_eq!(plan(&[class(NAME, "example.test/other", true), class("nginx", "k8s.io/nginx", true)]), None);
    }

    #[test]
    fn an_ingress_is_served_by_its_class_or_else_by_the_default() {
        let ours = [manifest(), class("public", CONTROLLER, false), class("nginx", "k8s.io/nginx", false)];
        let asked = [Some(NAME), Some("public"), Some("nginx"), Some("absent"), None];
        assert_eq!(asked.map(|name| serves(&ours, name)), [true, true, false, false, true]);
        assert!(!serves(&[manifest(), class("nginx", "k8s.io/nginx", true)], None));
        assert!(!serves(&[class(NAME, CONTROLLER, false)], None));
    }
}
