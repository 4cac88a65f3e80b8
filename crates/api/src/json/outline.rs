//! A message's fields as the writer of JSON needs them, worked out when compiling. A whole [`Field`] takes two cache
//! lines, most fields are absent, and most of the others are plain text.

use crate::table::{Field, FieldType, Shape};

/// Both have one entry for each field.
pub(crate) struct Outline {
    pub briefs: &'static [Brief],
    pub keys: &'static [Key],
}

#[derive(Clone, Copy)]
pub(crate) struct Brief {
    pub number: u16,
    pub is_omitted_when_zero: bool,
    pub is_one_string: bool,
}

const KEY_BYTES: usize = 31;

/// `"name":`, padded so that it is copied without a call. Its length is zero if it does not fit.
#[derive(Clone, Copy)]
pub(crate) struct Key {
    pub padded: [u8; KEY_BYTES],
    pub length: u8,
}

pub(crate) const fn briefs<const N: usize>(fields: &[Field; N]) -> [Brief; N] {
    let (mut briefs, mut at) = ([Brief { number: 0, is_omitted_when_zero: false, is_one_string: false }; N], 0);
    while at < N {
        let Field { number, r#type, shape, pointer, omit_empty, omit_zero, .. } = fields[at];
        assert!(number <= u16::MAX as u32);
        // Go never omits a struct that is not behind a pointer.
        let is_struct = !pointer && matches!((shape, r#type), (Shape::Single, FieldType::Message(_)));
        briefs[at] = Brief {
            number: number as u16,
            is_omitted_when_zero: omit_zero || (omit_empty && !is_struct),
            is_one_string: matches!((shape, r#type), (Shape::Single, FieldType::String)),
        };
        at += 1;
    }
    briefs
}

pub(crate) const fn keys<const N: usize>(fields: &[Field; N]) -> [Key; N] {
    let (mut keys, mut at) = ([Key { padded: [b'"'; KEY_BYTES], length: 0 }; N], 0);
    while at < N {
        let (name, key) = (fields[at].name.as_bytes(), &mut keys[at]);
        if name.len() + 3 <= KEY_BYTES {
            key.padded.split_at_mut(1).1.split_at_mut(name.len()).0.copy_from_slice(name);
            key.padded[name.len() + 2] = b':';
            key.length = name.len() as u8 + 3;
        }
        at += 1;
    }
    keys
}
