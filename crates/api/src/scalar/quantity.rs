use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    iter::Sum,
    ops::{Add, AddAssign, Mul, Sub, SubAssign},
    str::FromStr,
};

use crate::DecodeError;

/// An exact amount such as `500m` or `1.5Gi`. It compares by value and prints in canonical form.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    format: QuantityFormat,
}

/// The family of suffixes that a quantity was written with, and is printed with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QuantityFormat {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

const ONE: i128 = 1_000_000_000;
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Quantity {
    pub const ZERO: Self = Self::from_units(0);

    pub const fn from_nanos(nanos: i128, format: QuantityFormat) -> Self {
        Self { nanos, format }
    }

    pub const fn from_units(units: i64) -> Self {
        Self::from_nanos(units as i128 * ONE, QuantityFormat::Decimal)
    }

    pub const fn from_millis(millis: i64) -> Self {
        Self::from_nanos(millis as i128 * (ONE / 1000), QuantityFormat::Decimal)
    }

    pub const fn from_bytes(bytes: i64) -> Self {
        Self::from_nanos(bytes as i128 * ONE, QuantityFormat::Binary)
    }

    pub fn nanos(self) -> i128 {
        self.nanos
    }

    pub fn format(self) -> QuantityFormat {
        self.format
    }

    /// Whole units, rounded away from zero and held to 64 bits.
    pub fn value(self) -> i64 {
        saturate(divide_away_from_zero(self.nanos, ONE))
    }

    /// Thousandths, rounded away from zero and held to 64 bits.
    pub fn milli_value(self) -> i64 {
        saturate(divide_away_from_zero(self.nanos, ONE / 1000))
    }

    /// Rounded away from zero to a thousandth, as resource lists are.
    pub fn rounded_to_millis(self) -> Self {
        let rounded = divide_away_from_zero(self.nanos, ONE / 1000).checked_mul(ONE / 1000);
        // The very largest go towards zero, or they could not be read again.
        Self { nanos: rounded.unwrap_or(self.nanos - self.nanos % (ONE / 1000)), ..self }
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    pub fn is_integer(self) -> bool {
        self.nanos % ONE == 0
    }

    /// A zero has no format of its own, so a sum that starts from it takes its first term's.
    fn combined(self, other: Self, nanos: i128) -> Self {
        Self { nanos, format: if self.is_zero() { other.format } else { self.format } }
    }
}

fn divide_away_from_zero(value: i128, divisor: i128) -> i128 {
    value / divisor + (value % divisor).signum()
}

fn saturate(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl FromStr for Quantity {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        let invalid = || {
            DecodeError::new(format!(
                "{text:?}: quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
            ))
        };
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let (format, factor, exponent) = parse_suffix(suffix).filter(|_| !text.is_empty()).ok_or_else(invalid)?;
        let size = match (to_nanos(whole, fraction, factor, exponent), format) {
            (size, QuantityFormat::Binary) => size.unwrap_or(i128::MAX).min(i128::from(i64::MAX) * ONE),
            (Some(size), _) => size,
            (None, _) => return Err(DecodeError::new(format!("the quantity {text:?} is over the limit of 1e29"))),
        };
        Ok(Self { nanos: if text.starts_with('-') { -size } else { size }, format })
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The format, and the factor and power of ten that the suffix stands for.
fn parse_suffix(suffix: &str) -> Option<(QuantityFormat, i128, i64)> {
    if let Some(step) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        Some((QuantityFormat::Decimal, 1, step as i64 * 3 - 9))
    } else if let Some(step) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        Some((QuantityFormat::Binary, 1 << (10 * step), 0))
    } else {
        Some((QuantityFormat::Exponent, 1, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()))
    }
}

/// `whole.fraction × factor × 10^exponent` in billionths, rounded up; `None` if that overflows.
fn to_nanos(whole: &str, fraction: &str, factor: i128, exponent: i64) -> Option<i128> {
    let digits = || whole.bytes().chain(fraction.bytes()).map(|digit| i128::from(digit - b'0'));
    let shift = exponent + 9 - fraction.len() as i64;
    let dropped = usize::try_from(-shift).unwrap_or(0);
    let count = whole.len() + fraction.len();

    // The digits below a billionth are multiplied by hand, last first, so that any number of them is exact.
    let leading_zeros = std::iter::repeat_n(0, dropped.saturating_sub(count).min(20));
    let (mut carry, mut inexact) = (0, false);
    for digit in digits().rev().take(dropped).chain(leading_zeros) {
        let product = digit * factor + carry;
        (carry, inexact) = (product / 10, inexact || product % 10 != 0);
    }
    let kept = digits()
        .take(count.saturating_sub(dropped))
        .try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
    let scale = if kept == 0 { 1 } else { 10_i128.checked_pow(shift.clamp(0, 99) as u32)? };
    kept.checked_mul(scale)?.checked_mul(factor)?.checked_add(carry + i128::from(inexact))
}

/// Divides by `base` as often as is exact, up to `most` times.
fn reduce(mut value: i128, base: i128, most: usize) -> (i128, usize) {
    let mut steps = 0;
    while steps < most && value % base == 0 {
        (value, steps) = (value / base, steps + 1);
    }
    (value, steps)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.format {
            _ if self.is_zero() => f.write_str("0"),
            QuantityFormat::Binary if self.is_integer() && self.nanos.unsigned_abs() >= 1024 * ONE as u128 => {
                let (mantissa, steps) = reduce(self.nanos / ONE, 1024, BINARY_SUFFIXES.len() - 1);
                write!(f, "{mantissa}{}", BINARY_SUFFIXES[steps])
            }
            QuantityFormat::Exponent => match reduce(self.nanos, 1000, usize::MAX) {
                (mantissa, 3) => write!(f, "{mantissa}"),
                (mantissa, steps) => write!(f, "{mantissa}e{}", steps as i64 * 3 - 9),
            },
            _ => {
                let (mantissa, steps) = reduce(self.nanos, 1000, DECIMAL_SUFFIXES.len() - 1);
                write!(f, "{mantissa}{}", DECIMAL_SUFFIXES[steps])
            }
        }
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combined(other, self.nanos.saturating_add(other.nanos))
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combined(other, self.nanos.saturating_sub(other.nanos))
    }
}

impl Mul<i64> for Quantity {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        Self { nanos: self.nanos.saturating_mul(factor.into()), ..self }
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}
