use std::{fmt, str::FromStr};

use jiff::{SignedDuration, Timestamp};

use crate::{DecodeError, protobuf::first_fields, reflect::Element, wire::Value};

/// An instant, in whole seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

/// An instant, in whole microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MicroTime(i64);

/// A span in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(pub i64);

const MICROS: i64 = 1_000_000;
/// The first second of year 1, and the last one that a `Timestamp` can hold.
const SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_207_199;

impl Time {
    pub fn now() -> Self {
        Timestamp::now().into()
    }

    /// Seconds since 1970, held to the years 1 to 9999.
    pub fn from_seconds(seconds: i64) -> Self {
        Self(seconds.clamp(*SECONDS.start(), *SECONDS.end()))
    }

    pub fn seconds(self) -> i64 {
        self.0
    }

    pub fn plus_seconds(self, seconds: i64) -> Self {
        Self::from_seconds(self.0.saturating_add(seconds))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_second(self.0).expect("the constructors hold a time to the range of a timestamp")
    }

    pub(crate) fn read(bytes: &[u8]) -> Result<Self, DecodeError> {
        let [seconds] = first_fields(bytes)?;
        Ok(Self::from_seconds(seconds.map_or(0, Value::bits).cast_signed()))
    }

    /// The seconds are written even when zero, because an empty message means no time at all.
    pub(crate) fn write_fields(self, out: &mut Vec<u8>) {
        self.0.put(1, out);
    }
}

impl MicroTime {
    pub fn now() -> Self {
        Timestamp::now().into()
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).expect("the constructors hold a time to the range of a timestamp")
    }

    pub(crate) fn read(bytes: &[u8]) -> Result<Self, DecodeError> {
        let [_, nanos] = first_fields(bytes)?;
        let micros = (nanos.map_or(0, Value::bits) / 1000).min(999_999).cast_signed();
        Ok(Self(Time::read(bytes)?.0 * MICROS + micros))
    }

    pub(crate) fn write_fields(self, out: &mut Vec<u8>) {
        self.0.div_euclid(MICROS).put(1, out);
        (self.0.rem_euclid(MICROS) * 1000).put_unless_zero(2, out);
    }
}

impl Duration {
    pub(crate) fn read(bytes: &[u8]) -> Result<Self, DecodeError> {
        let [nanos] = first_fields(bytes)?;
        Ok(Self(nanos.map_or(0, Value::bits).cast_signed()))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        MicroTime::from(timestamp).into()
    }
}

impl From<MicroTime> for Time {
    fn from(time: MicroTime) -> Self {
        Self(time.0.div_euclid(MICROS))
    }
}

impl From<Timestamp> for MicroTime {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond().clamp(SECONDS.start() * MICROS, SECONDS.end() * MICROS))
    }
}

/// Parses RFC 3339 and returns the number of decimals too. jiff alone would accept much of ISO 8601.
fn parse_rfc3339(text: &str) -> Result<(Timestamp, usize), DecodeError> {
    let shape: String = text.chars().take(64).map(|it| if it.is_ascii_digit() { '0' } else { it }).collect();
    let decimals = shape.strip_prefix("0000-00-00T00:00:00").and_then(|rest| {
        let fraction = ["Z", "+00:00", "-00:00"].iter().find_map(|zone| rest.strip_suffix(zone))?;
        Some(fraction.len().saturating_sub(1))
    });
    text.parse().ok().zip(decimals).ok_or_else(|| DecodeError::new(format!("{text:?} is not an RFC 3339 time")))
}

impl FromStr for Time {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        Ok(parse_rfc3339(text)?.0.into())
    }
}

impl FromStr for MicroTime {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        match parse_rfc3339(text)? {
            (timestamp, 6) => Ok(timestamp.into()),
            _ => Err(DecodeError::new(format!("the time {text:?} must have six decimals"))),
        }
    }
}

impl FromStr for Duration {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        if text == "0" {
            return Ok(Self(0));
        }
        let nanos = text.parse::<SignedDuration>().ok().and_then(|span| span.as_nanos().try_into().ok());
        nanos.map(Self).ok_or_else(|| DecodeError::new(format!("{text:?} is not a duration such as 1h30m")))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.timestamp())
    }
}

impl fmt::Display for MicroTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.timestamp())
    }
}

/// As Go prints it: `1h0m1.5s`, `250ms`.
impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MINUTE: u64 = 60_000_000_000;
        let nanos = self.0.unsigned_abs();
        f.write_str(if self.0 < 0 { "-" } else { "" })?;
        match nanos / MINUTE {
            0 => {}
            minutes @ ..60 => write!(f, "{minutes}m")?,
            minutes => write!(f, "{}h{}m", minutes / 60, minutes % 60)?,
        }
        let (size, unit) = match nanos {
            1..1_000 => (1.0, "ns"),
            1_000..1_000_000 => (1e3, "µs"),
            1_000_000..1_000_000_000 => (1e6, "ms"),
            _ => (1e9, "s"),
        };
        write!(f, "{}{unit}", (nanos % MINUTE) as f64 / size)
    }
}
