//! What `kubectl explain` prints. The text stays compressed in the program except while a document is being built.

use std::collections::HashMap;
use std::io::BufReader;

use coracle_api::table::MessageType;
use flate2::bufread::DeflateDecoder;

/// A JSON object whose keys are `TYPE` and `TYPE/FIELD`.
const COMPRESSED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptions.deflate"));
/// The source has no list kinds, so they share the text that this kind has for `apiVersion`, `kind` and `metadata`.
const WITH_LIST_METADATA: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.Status";

pub struct Descriptions(HashMap<String, String>);

impl Descriptions {
    pub fn load() -> Self {
        let json = BufReader::new(DeflateDecoder::new(COMPRESSED));
        Self(serde_json::from_reader(json).expect("the build script wrote this"))
    }

    pub fn of_type(&self, message: &MessageType) -> Option<String> {
        let list = || Some(format!("{} is a list of {} objects.", message.kind, item_kind(message)?));
        self.0.get(message.name).cloned().or_else(list)
    }

    pub fn of_field(&self, message: &MessageType, field: &str) -> Option<String> {
        let of = |name| self.0.get(&format!("{name}/{field}")).cloned();
        of(message.name).or_else(|| {
            let kind = item_kind(message)?;
            if field == "items" { Some(format!("The {kind} objects in this list.")) } else { of(WITH_LIST_METADATA) }
        })
    }
}

fn item_kind(list: &MessageType) -> Option<&'static str> {
    list.kind.strip_suffix("List")
}
