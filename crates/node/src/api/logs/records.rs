//! The CRI log format: `<time> <stream> <tags> <text>`, where the tag `P` marks a line that the next record goes on.

use std::num::NonZeroU64;

use jiff::Timestamp;

use super::options::Options;

/// Runtimes split lines at 16 KiB, so anything this long is damage.
const MAX_RECORD_BYTES: usize = 1 << 20;

struct Record<'a> {
    time: Timestamp,
    /// With its line feed, if it ends a line.
    text: &'a [u8],
}

impl<'a> Record<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(4, |byte| *byte == b' ');
        let time = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
        let (tags, text) = (fields.nth(1)?, fields.next()?);
        let is_partial = tags.split(|byte| *byte == b':').next() == Some(b"P");
        Some(Self { time, text: if is_partial { text.strip_suffix(b"\n")? } else { text } })
    }
}

/// Turns records, cut anywhere, into what the client asked to see.
pub struct Printer {
    since: Option<Timestamp>,
    timestamps: bool,
    room: u64,
    in_line: bool,
    unfinished: Vec<u8>,
}

impl Printer {
    pub fn new(options: &Options) -> Self {
        let room = options.limit_bytes.map_or(u64::MAX, NonZeroU64::get);
        Self { since: options.since, timestamps: options.timestamps, room, in_line: false, unfinished: Vec::new() }
    }

    pub fn is_full(&self) -> bool {
        self.room == 0
    }

    pub fn print(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.unfinished.extend_from_slice(bytes);
        let complete = self.unfinished.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let records = self.unfinished[..complete].split_inclusive(|byte| *byte == b'\n').filter_map(Record::parse);
        let mut text = Vec::new();
        for record in records.filter(|record| self.since.is_none_or(|since| record.time >= since)) {
            if self.timestamps && !self.in_line {
                text.extend_from_slice(format!("{:.9} ", record.time).as_bytes());
            }
            text.extend_from_slice(record.text);
            self.in_line = !record.text.ends_with(b"\n");
        }
        self.unfinished.drain(..complete);
        if self.unfinished.len() > MAX_RECORD_BYTES {
            self.unfinished.clear();
        }
        text.truncate(self.room.try_into().unwrap_or(usize::MAX));
        self.room -= text.len() as u64;
        text
    }
}
