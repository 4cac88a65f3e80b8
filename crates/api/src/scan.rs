//! Looks for bytes in text, eight at a time. A build for size vectorizes nothing by itself.

const ONES: u64 = u64::from_ne_bytes([1; 8]);

/// Whether it has a quote, a backslash or a control character.
#[inline(always)]
pub fn needs_escapes(text: &[u8]) -> bool {
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    any(text, |word| below(word, b' ') | equal(word, b'"') | equal(word, b'\\'))
}

/// Whether it has a space or a control character.
pub fn has_space(text: &[u8]) -> bool {
    any(text, |word| below(word, b' ' + 1))
}

#[inline(always)]
pub fn is_ascii(text: &[u8]) -> bool {
    !any(text, |word| word)
}

/// The top bit of some byte is set just if a byte of `word` is less than `bound`, which must be ASCII.
#[inline(always)]
fn below(word: u64, bound: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(bound)) & !word
}

/// Whether `find` gives a top bit of a byte for some piece. Pieces may overlap, and be filled up with letters.
#[inline(always)]
fn any(text: &[u8], find: impl Fn(u64) -> u64) -> bool {
    let mut found = match (text.last_chunk(), text.first_chunk().zip(text.last_chunk()), text) {
        (Some(last), ..) => find(u64::from_ne_bytes(*last)),
        (_, Some((first, last)), _) => {
            find(u64::from(u32::from_ne_bytes(*first)) << 32 | u64::from(u32::from_ne_bytes(*last)))
        }
        (.., [first, .., last]) => find(u64::from_ne_bytes([*first, text[1], *last, b'a', b'a', b'a', b'a', b'a'])),
        (.., [only]) => find(ONES * u64::from(*only)),
        (.., []) => 0,
    };
    for piece in text.as_chunks().0 {
        found |= find(u64::from_ne_bytes(*piece));
    }
    found & ONES << 7 != 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_is_judged_wherever_it_stands() {
        for (length, byte) in (1..20).flat_map(|length| (0..=255).map(move |byte| (length, byte))) {
            for (at, filler) in (0..length).flat_map(|at| [b'!', b'#', 0xff].map(|filler| (at, filler))) {
                let mut text = vec![filler; length];
                text[at] = byte;
                let expected = (byte < b' ' || b"\"\\".contains(&byte), byte <= b' ');
                assert_eq!((needs_escapes(&text), has_space(&text)), expected, "{text:?}");
                assert_eq!(is_ascii(&text), text.is_ascii(), "{text:?}");
            }
        }
    }
}
