//! YAML as Kubernetes reads it: version 1.1, where `yes` is true and `0644` is octal.

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options};

use crate::{DecodeError, json::MAX_DEPTH};

pub const MEDIA_TYPE: &str = "application/yaml";

/// The most text that a document may hold once its aliases are expanded.
const MAX_EXPANDED_BYTES: usize = 8 << 20;
const MAX_EXPANDED_NODES: usize = 1 << 20;

/// One document, and the complaint that a strict reader has about it.
pub fn parse(yaml: &[u8]) -> Result<(Value, Option<String>), DecodeError> {
    let read = |policy| serde_saphyr::from_slice_with_options::<Value>(yaml, options(policy));
    match read(DuplicateKeyPolicy::Error) {
        Ok(value) => Ok((value, None)),
        Err(complaint) => Ok((read(DuplicateKeyPolicy::LastWins).map_err(invalid)?, Some(reword(&complaint)))),
    }
}

/// Clients match on these words.
fn reword(complaint: &serde_saphyr::Error) -> String {
    match complaint {
        serde_saphyr::Error::DuplicateMappingKey { key: Some(key), location } => {
            format!("line {}: key {key:?} already set in map", location.line())
        }
        other => other.to_string(),
    }
}

pub fn to_string(value: &Value) -> Result<String, DecodeError> {
    serde_saphyr::to_string(value).map_err(|cause| DecodeError::new(cause.to_string()))
}

fn invalid(cause: serde_saphyr::Error) -> DecodeError {
    DecodeError::new(format!("error converting YAML to JSON: {cause}"))
}

pub(crate) fn options(duplicate_keys: DuplicateKeyPolicy) -> Options {
    serde_saphyr::options! {
        duplicate_keys: duplicate_keys,
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_EXPANDED_NODES,
            max_events: 2 * MAX_EXPANDED_NODES,
            max_total_scalar_bytes: MAX_EXPANDED_BYTES,
            max_documents: 100_000,
            enforce_alias_anchor_ratio: false,
        },
    }
}
