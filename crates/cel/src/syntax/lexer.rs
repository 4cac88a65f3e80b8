//! From text to tokens.

use super::{Literal, quoted};
use crate::error::Fault;

/// Longer ones come first.
const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "+", "-", "*", "/", "%", "?", ":", ".", ",", "(", ")", "[", "]",
    "{", "}",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'s> {
    Word(&'s str),
    Symbol(&'static str),
    /// Without its sign, which decides whether it is in range.
    Magnitude(u64),
    Literal(Literal),
    End,
}

/// Each token with the byte at which it starts. The last is `End`.
pub fn tokens(source: &str) -> Result<Vec<(Token<'_>, usize)>, Fault> {
    let (mut found, mut rest) = (Vec::new(), source);
    loop {
        rest = rest.trim_ascii_start();
        let at = source.len() - rest.len();
        if rest.is_empty() {
            found.push((Token::End, at));
            return Ok(found);
        } else if rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, next)| next);
        } else {
            let (token, length) = token(rest).map_err(|cause| Fault::new(at, format_args!("Syntax error: {cause}")))?;
            found.push((token, at));
            rest = &rest[length..];
        }
    }
}

fn token(text: &str) -> Result<(Token<'_>, usize), &'static str> {
    if text.strip_prefix('.').unwrap_or(text).starts_with(|first: char| first.is_ascii_digit()) {
        return number(text).ok_or("invalid number");
    }
    let word = &text[..span(text, |byte| byte.is_ascii_alphanumeric() || byte == b'_')];
    let rest = &text[word.len()..];
    if rest.starts_with(['"', '\'']) && ["", "r", "b", "br"].iter().any(|prefix| prefix.eq_ignore_ascii_case(word)) {
        let (literal, length) = quoted::literal(rest, word.contains(['r', 'R']), word.contains(['b', 'B']))?;
        return Ok((Token::Literal(literal), word.len() + length));
    }
    let token = match word {
        "" => {
            let symbol = SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)).ok_or("unexpected character")?;
            return Ok((Token::Symbol(symbol), symbol.len()));
        }
        "true" | "false" => Token::Literal(Literal::Bool(word == "true")),
        "null" => Token::Literal(Literal::Null),
        "in" => Token::Symbol("in"),
        _ => Token::Word(word),
    };
    Ok((token, word.len()))
}

fn span(text: &str, belongs: impl Fn(u8) -> bool) -> usize {
    text.bytes().take_while(|byte| belongs(*byte)).count()
}

fn number(text: &str) -> Option<(Token<'static>, usize)> {
    let (start, radix) = if text.starts_with("0x") { (2, 16) } else { (0, 10) };
    let digits = |from: usize| span(&text[from..], |byte| char::from(byte).is_digit(radix));
    let whole = start + digits(start);
    let mut end = whole;
    if radix == 10 {
        for marks in [&["."][..], &["e+", "e-", "E+", "E-", "e", "E"]] {
            let mark = marks.iter().find(|mark| text[end..].starts_with(**mark) && digits(end + mark.len()) > 0);
            end += mark.map_or(0, |mark| mark.len() + digits(end + mark.len()));
        }
    }
    if end > whole {
        let value = text[..end].parse().ok().filter(|value: &f64| value.is_finite())?;
        return Some((Token::Literal(Literal::Double(value)), end));
    }
    let magnitude = u64::from_str_radix(&text[start..end], radix).ok()?;
    let unsigned = text[end..].starts_with(['u', 'U']);
    Some(if unsigned {
        (Token::Literal(Literal::Uint(magnitude)), end + 1)
    } else {
        (Token::Magnitude(magnitude), end)
    })
}
