//! JSON, protobuf and YAML: whatever is accepted can be stored, shown in each encoding, and read back the same.

use std::path::Path;

use coracle_api::{
    AnyKind, DecodeError, Object, Revision,
    custom::Description,
    document::Document,
    json,
    meta::PartialObjectMetadata,
    protobuf::{self, Envelope},
    table::{MessageType, Resource},
    yaml,
};
use serde::de::IgnoredAny;

use super::{EDGES, JSON_WORDS};
use crate::{Target, seeds};

pub const FIELD_WORDS: &str = r#""metadata": "spec": "status": "items": "not": "additionalProperties": "default":
 "dependencies": "managedFields":[{"fieldsV1":{}}] "creationTimestamp":"0001-01-01T00:00:00Z" "resources":{"limits":
 "1e29" "-170141183460469231731687303715884105727n" "8Ei" "100%" "9999-12-31T23:59:59Z" "ownerReferences": "port":"#;

pub const JSON: Target = Target {
    name: "json",
    check: check_json,
    writes_files: false,
    examples: || seeds::lines(seeds::objects().map(|object| vec![object])),
    words: &[EDGES, JSON_WORDS, FIELD_WORDS],
};

pub const PROTOBUF: Target = Target {
    name: "protobuf",
    check: check_protobuf,
    writes_files: false,
    examples: || {
        let objects = (JSON.examples)().into_iter().filter_map(|json| read(&json));
        let built_in = objects.filter(|object| !object.message_type().is_custom());
        built_in.map(|object| Envelope::new(object.message_type(), &object.encode()).to_vec()).collect()
    },
    words: &["\x00 \x7f \x08\x01 \x0a\x00 \x12\x00 \x1a\x02\x0a\x00 \x0a\x02{} é"],
};

pub const YAML: Target = Target {
    name: "yaml",
    check: check_yaml,
    writes_files: false,
    examples: || {
        let files = seeds::files(Path::new("kinds/tests/cases/rbac"));
        let own = ["a: &a [1, 0644, 'yes', ~]\nb: {<<: {c: *a}, d: !!str 1}\n", "--- |+\n a\n\n--- >-\n b\n  c\n...\n"];
        [files, seeds::texts(&own)].concat()
    },
    words: &[
        EDGES,
        r#"&a *a <<: !!binary !!str !!float ? - : | > # --- ... %YAML ~ yes 0o7 0x1 1_0 1:30 .inf "\0" "\n" ''"#,
    ],
};

/// The files that people write.
pub const DOCUMENTS: Target = Target {
    name: "documents",
    check: check_documents,
    examples: || {
        let own = [
            "\u{feff}kind: List\r\nitems:\r\n- metadata: {name: 1.10}\r\n---\r\na: 1\r\n\u{a0}b: &b [*b]\n",
            "a: 1\na: {\n\tb",
        ];
        [(YAML.examples)(), seeds::texts(&own)].concat()
    },
    ..YAML
};

/// The built-in kind of that name, or else a custom one.
pub fn kind_named(api_version: &str, kind: &str) -> &'static MessageType {
    let custom = || {
        let [group, version, kind] = ["example.com", "v1", "Thing"].map(String::from);
        Description { group, version, kind, ..Description::default() }.intern().expect("there is room for one kind")
    };
    Resource::of_kind(api_version, kind).unwrap_or_else(custom).message
}

fn blank(r#type: &'static MessageType) -> Box<dyn AnyKind> {
    r#type.blank().expect("a kind has metadata")
}

/// Reads an object as the kind that it claims to be.
fn read(input: &[u8]) -> Option<Box<dyn AnyKind>> {
    let claims = json::read_into(&mut PartialObjectMetadata::default(), input).ok()?;
    let mut object = blank(kind_named(&claims.api_version, &claims.kind));
    json::read_into(&mut *object, input).ok().map(|_| object)
}

fn check_json(input: &[u8]) {
    read(input).inspect(|object| check_round_trips(&**object));
}

fn check_protobuf(input: &[u8]) {
    _ = protobuf::read_watch_frame(input);
    let Ok(envelope) = Envelope::open(input) else { return };
    let Some(resource) = Resource::of_kind(envelope.api_version, envelope.kind) else { return };
    let mut object = blank(resource.message);
    if protobuf::decode_into(&mut *object, envelope.message).is_ok() {
        check_round_trips(&*object);
    }
}

pub fn check_round_trips(object: &dyn AnyKind) {
    let (r#type, bytes) = (object.message_type(), object.encode());
    let stored = Object::stamp(&bytes, Revision(7));
    assert_eq!((stored.name(), stored.namespace()), (&*object.metadata().name, &*object.metadata().namespace));
    let decoded = stored.decode_as(r#type).expect("what is stored can be decoded");
    assert_eq!(decoded.metadata().resource_version, "7");
    assert!(stored.has_content(&decoded.encode()), "the bytes are not canonical: {object:?} became {decoded:?}");

    let text = json::to_vec(object);
    serde_json::from_slice::<IgnoredAny>(&text).expect("what is shown is JSON");
    assert!(!text.contains(&b'\n'), "a line feed would end a watch event");
    let mut again = blank(r#type);
    let findings = json::read_into(&mut *again, &text).expect("what is shown can be sent back");
    assert_eq!(findings.complaints, [""; 0], "{object:?}");
    assert_eq!(String::from_utf8_lossy(&json::to_vec(&*again)), String::from_utf8_lossy(&text));
}

fn check_yaml(input: &[u8]) {
    let Ok((value, _)) = yaml::parse(input) else { return };
    let shown = yaml::to_string(&value).expect("what was read can be shown");
    assert_eq!(yaml::parse(shown.as_bytes()), Ok((value, None)), "{shown}");
}

/// A mistake that begins with a line names one that the file has. Those of syntax are worded by the YAML library.
fn check_documents(input: &[u8]) {
    let check_line = |mistake: DecodeError| {
        let mistake = mistake.to_string();
        let line = mistake.strip_prefix("line ").and_then(|rest| rest.split([':', ',']).next()?.parse::<usize>().ok());
        // The end of a file counts as a line of its own.
        let lines = 1 + input.split(|byte| matches!(byte, b'\n' | b'\r')).count();
        assert!(line.is_none_or(|line| line <= lines), "{mistake}");
    };
    for document in Document::read_all(input).map_err(check_line).into_iter().flatten().flat_map(Document::into_items) {
        document.repetition().into_iter().for_each(check_line);
        _ = document.fill(&mut PartialObjectMetadata::default()).map_err(check_line);
    }
}
