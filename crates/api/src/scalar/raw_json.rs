use std::fmt;

use serde::de::IgnoredAny;

use crate::{DecodeError, json::MAX_DEPTH, scan};

/// That of `metadata.managedFields[0].fieldsV1`.
const MANAGED_FIELDS_DEPTH: usize = 4;

/// JSON that the API carries without knowing its schema, as its sender wrote it. Empty stands for `null`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct RawJson(pub Vec<u8>);

impl RawJson {
    /// Checks that this is JSON, and that it stays within the nesting limit when it sits at `depth`.
    pub(crate) fn check(&self, depth: usize) -> Result<(), DecodeError> {
        if self.0.is_empty() {
            return Ok(());
        }
        let not_json = |cause: &dyn fmt::Display| DecodeError::new(format!("embedded data is not JSON: {cause}"));
        let text = str::from_utf8(&self.0).map_err(|cause| not_json(&cause))?;
        serde_json::from_str::<IgnoredAny>(text).map_err(|cause| not_json(&cause))?;
        self.check_depth(depth)
    }

    pub(crate) fn check_depth(&self, mut depth: usize) -> Result<(), DecodeError> {
        // A set of fields lies deeper than the object that it describes, which must still be taken back whole.
        let most = MAX_DEPTH + if self.0.starts_with(br#"{"f:"#) { MANAGED_FIELDS_DEPTH } else { 0 };
        for (byte, quoted) in mark_strings(&self.0) {
            match byte {
                b'[' | b'{' if !quoted && depth >= most => return Err(DecodeError::too_deep()),
                b'[' | b'{' if !quoted => depth += 1,
                b']' | b'}' if !quoted => depth -= 1,
                _ => {}
            }
        }
        Ok(())
    }

    /// Appends `json` without the white space between its tokens, which could end a watch frame.
    pub(crate) fn write_compact(json: &[u8], out: &mut Vec<u8>) {
        if scan::has_space(json) {
            out.extend(mark_strings(json).filter(|(byte, quoted)| *quoted || *byte > b' ').map(|(byte, _)| byte));
        } else {
            out.extend_from_slice(json);
        }
    }
}

/// Each byte, and whether it stands in a string.
fn mark_strings(json: &[u8]) -> impl Iterator<Item = (u8, bool)> {
    let (mut quoted, mut escaped) = (false, false);
    json.iter().map(move |&byte| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        (byte, quoted)
    })
}

impl From<&serde_json::Value> for RawJson {
    fn from(value: &serde_json::Value) -> Self {
        Self(value.to_string().into_bytes())
    }
}

impl fmt::Debug for RawJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}
