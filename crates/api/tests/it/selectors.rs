use std::collections::BTreeMap;

use coracle_api::{
    Described, Object,
    core::Pod,
    json,
    selector::{FieldReader, Selector, parse_fields},
};

#[test]
fn label_selectors_match() {
    let labels =
        BTreeMap::from([("app", "web"), ("size", "3"), ("in", "")].map(|(key, value)| (key.into(), value.into())));
    let cases = [
        ("", true),
        ("app=web", true),
        (" app == web , size!=4", true),
        ("app=db", false),
        ("tier!=db", true),
        ("app in (db, web)", true),
        ("app notin (web)", false),
        ("app,!tier", true),
        ("tier", false),
        ("size>2,size<4", true),
        ("app>2", false),
        ("in=", true),
        ("in in (,a)", true),
    ];
    for (text, expected) in cases {
        let selector: Selector = text.parse().unwrap();
        assert_eq!(selector.matches(&labels), expected, "{text}");
        assert_eq!(selector.to_string().parse(), Ok(selector));
    }
}

#[test]
fn malformed_label_selectors_are_refused() {
    for text in ["a=b,", ",", "a b", "a in b", "a in (b", "!a=b", "a=b=c", "a>b", "a/b/c", "a=ü", "=b"] {
        assert!(text.parse::<Selector>().is_err(), "{text}");
    }
}

#[test]
fn field_selectors_honour_escapes() {
    let terms = parse_fields(r"a=1,b!=,c==x\,y\=z").unwrap();
    let terms: Vec<_> = terms.iter().map(|term| (&*term.field, term.equal, &*term.value)).collect();
    assert_eq!(terms, [("a", true, "1"), ("b", false, ""), ("c", true, "x,y=z")]);
    for text in ["a", "a=b=c", r"a=\b"] {
        assert!(parse_fields(text).is_err(), "{text}");
    }
}

#[test]
fn fields_are_read_from_the_bytes_with_zero_values_for_absent_ones() {
    let pod = Object::new(&json::from_slice::<Pod>(br#"{"spec":{"nodeName":"n1"}}"#).unwrap());
    for (path, value) in [("spec.nodeName", "n1"), ("spec.hostNetwork", "false"), ("status.phase", "")] {
        assert_eq!(FieldReader::new(Pod::TYPE, path).unwrap().read(&pod), value);
    }
    assert!(FieldReader::new(Pod::TYPE, "spec.containers.name").is_none());
}
