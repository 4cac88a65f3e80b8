//! Literals of text and of bytes.

use super::Literal;

const UNENDED: &str = "a quoted literal does not end";
const BAD_ESCAPE: &str = "invalid escape sequence";

/// The literal at whose opening quote `text` starts, and its length in `text`.
pub fn literal(text: &str, raw: bool, bytes: bool) -> Result<(Literal, usize), &'static str> {
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| text.starts_with(quote)).ok_or(UNENDED)?;
    let (mut content, mut rest) = (Vec::new(), &text[quote.len()..]);
    while !rest.starts_with(quote) {
        let mut letters = rest.chars();
        let letter = letters.next().filter(|it| quote.len() == 3 || !matches!(it, '\n' | '\r')).ok_or(UNENDED)?;
        rest = letters.as_str();
        let letter = match letter {
            '\\' if !raw => {
                let (code, length) = escape(rest, bytes).ok_or(BAD_ESCAPE)?;
                rest = &rest[length..];
                if bytes {
                    content.push(u8::try_from(code).map_err(|_| BAD_ESCAPE)?);
                    continue;
                }
                char::from_u32(code).ok_or(BAD_ESCAPE)?
            }
            '\r' => {
                rest = rest.strip_prefix('\n').unwrap_or(rest);
                '\n'
            }
            plain => plain,
        };
        content.extend(letter.encode_utf8(&mut [0; 4]).as_bytes());
    }
    let literal =
        if bytes { Literal::Bytes(content.into()) } else { Literal::String(String::from_utf8_lossy(&content).into()) };
    Ok((literal, text.len() - rest.len() + quote.len()))
}

/// The code that follows a backslash, and its length in `text`.
fn escape(text: &str, bytes: bool) -> Option<(u32, usize)> {
    let first = text.chars().next()?;
    let (digits, radix) = match first {
        'x' | 'X' => (1..3, 16),
        'u' if !bytes => (1..5, 16),
        'U' if !bytes => (1..9, 16),
        '0'..='3' => (0..3, 8),
        '\\' | '?' | '"' | '\'' | '`' => return Some((first.into(), 1)),
        // In the order of their codes, from that of the bell.
        _ => return "abtnvfr".find(first).map(|index| (7 + index as u32, 1)),
    };
    let length = digits.end;
    let digits = text.get(digits).filter(|digits| !digits.starts_with('+'))?;
    Some((u32::from_str_radix(digits, radix).ok()?, length))
}
