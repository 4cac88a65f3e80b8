//! The values of `format` that are checked. Any other is a hint for clients.

use std::net::IpAddr;

use crate::rules::net::{parse_cidr, parse_ip};

type Check = fn(&str) -> bool;

/// Names are compared without their dashes.
const FORMATS: &[(&str, Check)] = &[
    ("bsonobjectid", |text| is_hex(text, &[24])),
    ("byte", |text| shared("byte", text)),
    ("cidr", |text| parse_cidr(text).is_some()),
    ("creditcard", is_card_number),
    ("date", |text| shared("date", text)),
    ("datetime", |text| shared("date-time", text)),
    ("duration", |text| shared("duration", text)),
    ("email", is_email),
    ("hexcolor", |text| is_hex(text.strip_prefix('#').unwrap_or(text), &[3, 6])),
    ("hostname", is_host_name),
    ("ipv4", |text| parse_ip(text).is_some() && text.contains('.')),
    ("ipv6", |text| text.parse::<IpAddr>().is_ok() && text.contains(':')),
    ("isbn", |text| is_isbn10(text) || is_isbn13(text)),
    ("isbn10", is_isbn10),
    ("isbn13", is_isbn13),
    ("mac", is_hardware_address),
    ("password", |_| true),
    ("rgbcolor", is_rgb),
    ("ssn", is_social_security_number),
    ("uri", |text| shared("uri", text)),
    ("uuid", |text| shared("uuid", text)),
    ("uuid3", |text| is_uuid_of_version(text, '3', "0123456789abcdef")),
    ("uuid4", |text| is_uuid_of_version(text, '4', "89ab")),
    ("uuid5", |text| is_uuid_of_version(text, '5', "89ab")),
];

fn find(format: &str) -> Option<Check> {
    let letters = || format.bytes().filter(|byte| *byte != b'-');
    FORMATS.iter().find(|(name, _)| letters().eq(name.bytes())).map(|(_, check)| *check)
}

pub fn is_known_format(format: &str) -> bool {
    find(format).is_some()
}

pub(super) fn fits(format: &str, text: &str) -> bool {
    find(format).is_none_or(|check| check(text))
}

/// A format that CEL's library has too.
fn shared(format: &str, text: &str) -> bool {
    coracle_cel::formats::check(format, text) == Some(true)
}

fn is_hex(text: &str, lengths: &[usize]) -> bool {
    lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_uuid_of_version(text: &str, version: char, variants: &str) -> bool {
    let digit = |index| text.chars().filter(|letter| *letter != '-').nth(index).map(|it| it.to_ascii_lowercase());
    shared("uuid", text) && digit(12) == Some(version) && digit(16).is_some_and(|variant| variants.contains(variant))
}

fn is_hardware_address(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        text.split(separator).all(|group| is_hex(group, &[width]))
            && [12, 16, 40].contains(&(text.split(separator).count() * width))
    })
}

/// One label, or several of which the last is a word. Letters need not be ASCII.
fn is_host_name(text: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || !letter.is_ascii();
    let is_label = |label: &str| {
        label.len() <= 63
            && label.starts_with(is_plain)
            && label.ends_with(is_plain)
            && label.chars().all(|letter| is_plain(letter) || letter == '-')
    };
    let is_word = |last: &str| last.chars().count() >= 2 && last.chars().all(char::is_alphabetic);
    text.len() <= 255 && text.split('.').all(is_label) && text.rsplit_once('.').is_none_or(|(_, last)| is_word(last))
}

/// `user@host` or `Name <user@host>`.
fn is_email(text: &str) -> bool {
    let text = text.trim();
    let address = text.strip_suffix('>').and_then(|rest| rest.rsplit_once('<')).map_or(text, |(_, address)| address);
    let is_plain = |letter: char| !letter.is_control() && !" ()<>[]:;@\\,\"".contains(letter);
    let is_dotted = |text: &str| text.split('.').all(|atom| !atom.is_empty() && atom.chars().all(is_plain));
    let is_quoted = |text: &str| text.len() > 2 && text.starts_with('"') && text.ends_with('"');
    address.rsplit_once('@').is_some_and(|(user, host)| (is_dotted(user) || is_quoted(user)) && is_dotted(host))
}

fn is_rgb(text: &str) -> bool {
    let is_level = |level: &str| level.parse::<u8>().is_ok_and(|number| number.to_string() == level);
    let levels = text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')'));
    levels.is_some_and(|levels| levels.split(',').count() == 3 && levels.split(',').map(str::trim).all(is_level))
}

fn is_social_security_number(text: &str) -> bool {
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    text.split(['-', ' ']).map(str::len).eq([3, 2, 4]) && text.split(['-', ' ']).all(is_digits)
}

/// The digits between spaces and dashes, last first. `X` stands for ten in the last place.
fn digits(text: &str) -> Vec<u32> {
    let letters = text.chars().rev().filter(|letter| !letter.is_whitespace() && *letter != '-').enumerate();
    let digit = |(place, letter): (usize, char)| letter.to_digit(10).or((place == 0 && letter == 'X').then_some(10));
    letters.map(digit).collect::<Option<_>>().unwrap_or_default()
}

fn weighted(digits: &[u32], weigh: fn(u32, u32) -> u32) -> u32 {
    digits.iter().zip(0..).map(|(digit, place)| weigh(*digit, place)).sum()
}

fn is_isbn10(text: &str) -> bool {
    let digits = digits(text);
    digits.len() == 10 && weighted(&digits, |digit, place| digit * (place + 1)).is_multiple_of(11)
}

fn is_isbn13(text: &str) -> bool {
    let digits = digits(text);
    digits.len() == 13
        && digits[0] < 10
        && weighted(&digits, |digit, place| digit * (1 + place % 2 * 2)).is_multiple_of(10)
}

/// By its length and Luhn's checksum.
fn is_card_number(text: &str) -> bool {
    let digits: Vec<_> = text.chars().rev().filter_map(|letter| letter.to_digit(10)).collect();
    let luhn = |digit, place| if place % 2 == 1 { digit * 2 / 10 + digit * 2 % 10 } else { digit };
    (13..=16).contains(&digits.len()) && weighted(&digits, luhn).is_multiple_of(10)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_format_accepts_its_values_and_refuses_near_misses() {
        let table: &[(&str, &[&str], &[&str])] = &[
            ("bsonobjectid", &["507f1f77bcf86cd799439011"], &["507f"]),
            ("cidr", &["10.0.0.0/8", "fd00::/64"], &["10.0.0.0"]),
            ("credit-card", &["4111 1111 1111 1111"], &["4111 1111 1111 1112", ""]),
            ("email", &["a.b@c.io", "Ann <a@b>"], &["a", "a b@c", "a@", "a..b@c"]),
            ("hexcolor", &["#fff", "A0A0A0"], &["#ffff"]),
            ("hostname", &["a", "a-b.example.com", "bücher.de"], &["", "-a.io", "a.b1", "a_b"]),
            ("ipv4", &["1.2.3.4"], &["::1", "1.2.3"]),
            ("ipv6", &["::1"], &["1.2.3.4"]),
            ("isbn", &["0321751043", "978-0321751041", "080442957X"], &["0321751044", "9780321751042"]),
            ("mac", &["00:00:5e:00:53:01", "0000.5e00.5301"], &["00:00:5e:00:53", "00:00-5e:00:53:01"]),
            ("rgbcolor", &["rgb(0, 10,255)"], &["rgb(0,0,256)", "rgb(0,0)"]),
            ("ssn", &["111-22-3333"], &["111223333", "a11-22-3333"]),
            ("uuid4", &["025b0d74-00a2-4048-bf57-227c5111bb34"], &["025b0d74-00a2-3048-bf57-227c5111bb34"]),
            ("int32", &["anything"], &[]),
        ];
        for (format, good, bad) in table {
            good.iter().for_each(|text| assert!(super::fits(format, text), "{format} {text}"));
            bad.iter().for_each(|text| assert!(!super::fits(format, text), "{format} {text}"));
        }
    }
}
