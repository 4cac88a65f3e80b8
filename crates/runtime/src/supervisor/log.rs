//! A container's log in the CRI format: `<time> <stream> <F or P> <text>`, where `P` marks a line that goes on.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use crate::LogConfig;
use crate::folder::unless_missing;

/// A longer line is split into several records.
const MOST_LINE_BYTES: usize = 16 << 10;
/// Short lines grow fortyfold as records, so they are written out before a whole chunk is done.
const MOST_BATCH_BYTES: usize = 32 << 10;
/// Writing the log is not charged to the pod, so beyond this pace and a burst its container is made to wait.
const BYTES_PER_SECOND: f64 = (8 << 20) as f64;
const BURST: Duration = Duration::from_secs(8);
/// A rest lasts this much longer than it must, so that there are few of them.
const LEAST_REST: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Cuts one stream into records.
pub struct Lines {
    pub stream: Stream,
    unfinished: Vec<u8>,
}

impl Lines {
    pub fn new(stream: Stream) -> Self {
        Self { stream, unfinished: Vec::new() }
    }

    pub fn push(&mut self, bytes: &[u8], log: &mut Log) {
        let prefix = self.prefix();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend_from_slice(piece);
            let line = self.unfinished.strip_suffix(b"\n").map(|line| line.strip_suffix(b"\r").unwrap_or(line));
            let mut rest = line.unwrap_or(&self.unfinished);
            while rest.len() > MOST_LINE_BYTES {
                log.add(&prefix, b"P ", &rest[..MOST_LINE_BYTES]);
                rest = &rest[MOST_LINE_BYTES..];
            }
            if line.is_some() {
                log.add(&prefix, b"F ", rest);
                rest = &[];
            }
            self.unfinished.drain(..self.unfinished.len() - rest.len());
        }
        log.flush();
    }

    /// Writes a last line that has no end.
    pub fn finish(&mut self, log: &mut Log) {
        if !self.unfinished.is_empty() {
            log.add(&self.prefix(), b"P ", &std::mem::take(&mut self.unfinished));
            log.flush();
        }
    }

    fn prefix(&self) -> String {
        let stream = match self.stream {
            Stream::Stdout => "stdout",
            Stream::Stderr => "stderr",
        };
        format!("{:.9} {stream} ", Timestamp::now())
    }
}

/// The file and its predecessors. Output that cannot be written is dropped, so that a full disk stops no container.
pub struct Log {
    config: LogConfig,
    file: File,
    size: u64,
    batch: Vec<u8>,
    /// The times in the names of the full files, the oldest first.
    rotated: VecDeque<Timestamp>,
    pace: Pace,
}

/// When all that has been logged would have been written at the steady pace.
struct Pace(Instant);

impl Pace {
    fn count(&mut self, bytes: usize, now: Instant) {
        self.0 = self.0.max(now) + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
    }

    fn rest(&self, now: Instant) -> Option<Duration> {
        Some(self.0.checked_duration_since(now + BURST)? + LEAST_REST)
    }
}

impl Log {
    pub fn open(config: LogConfig) -> io::Result<Self> {
        let file = open_file(&config)?;
        let (size, pace) = (file.metadata()?.len(), Pace(Instant::now()));
        Ok(Self { size, file, config, batch: Vec::new(), rotated: VecDeque::new(), pace })
    }

    /// How long the container's output is to be left unread.
    pub fn rest(&self) -> Option<Duration> {
        self.pace.rest(Instant::now())
    }

    fn add(&mut self, prefix: &str, tag: &[u8], text: &[u8]) {
        let record = [prefix.as_bytes(), tag, text, b"\n"];
        let filled = self.size + self.batch.len() as u64;
        if filled > 0 && filled + record.iter().map(|part| part.len() as u64).sum::<u64>() > self.config.max_file_bytes
        {
            self.flush();
            if self.rotate().is_err() {
                return;
            }
        }
        record.iter().for_each(|part| self.batch.extend_from_slice(part));
        if self.batch.len() >= MOST_BATCH_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.pace.count(self.batch.len(), Instant::now());
        match self.file.write_all(&self.batch) {
            Ok(()) => self.size += self.batch.len() as u64,
            // Half a record would spoil the next one too.
            Err(_) => drop(self.file.set_len(self.size)),
        }
        self.batch.clear();
    }

    fn rotate(&mut self) -> io::Result<()> {
        // After a rotation that failed half way, the full file has been moved already.
        if self.config.path.exists() {
            // Two within one second still get names of their own, in their order.
            let earliest = self.rotated.back().map(|last| *last + SignedDuration::from_secs(1));
            let time = earliest.unwrap_or_default().max(Timestamp::now());
            fs::rename(&self.config.path, self.path_at(time))?;
            self.rotated.push_back(time);
        }
        while self.rotated.len() >= self.config.max_files.max(1) as usize {
            unless_missing(fs::remove_file(self.path_at(self.rotated[0])))?;
            self.rotated.pop_front();
        }
        self.file = open_file(&self.config)?;
        self.size = 0;
        Ok(())
    }

    fn path_at(&self, time: Timestamp) -> PathBuf {
        self.config.path.with_added_extension(time.strftime("%Y%m%d-%H%M%S").to_string())
    }
}

fn open_file(config: &LogConfig) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o640).open(&config.path)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The records of each file without their times, the newest file first.
    fn logged(chunks: &[&str], max_file_bytes: u64, max_files: u32) -> Vec<Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Log::open(LogConfig { path: folder.path().join("0.log"), max_file_bytes, max_files }).unwrap();
        let mut lines = Lines::new(Stream::Stderr);
        chunks.iter().for_each(|chunk| lines.push(chunk.as_bytes(), &mut log));
        lines.finish(&mut log);
        let without_time = |record: &str| {
            let (time, rest) = record.split_once(" stderr ").unwrap();
            assert!(time.len() == 30 && time.parse::<Timestamp>().is_ok(), "{time}");
            rest.to_owned()
        };
        let mut paths: Vec<_> = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths[1..].reverse();
        assert!(paths[1..].iter().all(|path| path.file_name().unwrap().len() == "0.log.20300101-000000".len()));
        let files = paths.iter().map(|path| fs::read_to_string(path).unwrap());
        files.map(|file| file.split_terminator('\n').map(without_time).collect()).collect()
    }

    #[test]
    fn records_follow_lines_and_not_writes() {
        assert_eq!(logged(&["one\ntw", "o\r", "\n\nlast"], 1000, 1), [["F one", "F two", "F ", "P last"]]);
    }

    #[test]
    fn a_long_line_is_split_into_partial_records() {
        let full = "x".repeat(MOST_LINE_BYTES);
        let expected = [format!("F {full}"), format!("P {full}"), format!("P {full}"), "F y".into()];
        assert_eq!(logged(&[&full, "\n", &full, &full, "y\n"], 1 << 20, 1), [expected]);
    }

    #[test]
    fn a_flood_gets_its_burst_and_then_the_steady_pace() {
        let start = Instant::now();
        let (mut pace, mut now, mut mebibytes) = (Pace(start), start, 0);
        while now < start + Duration::from_secs(10) {
            pace.count(1 << 20, now);
            mebibytes += 1;
            now += pace.rest(now).unwrap_or_default();
        }
        assert_eq!(mebibytes, 64 + 10 * 8);
    }

    #[test]
    fn full_files_are_rotated_and_the_oldest_dropped() {
        let two_records = 2 * "2030-01-01T00:00:00.000000000Z stderr F 1\n".len() as u64;
        let output = ["1\n2\n3\n4\n5\n6\n7\n"];
        assert_eq!(logged(&output, two_records, 3), [vec!["F 7"], vec!["F 5", "F 6"], vec!["F 3", "F 4"]]);
        assert_eq!(logged(&output, two_records, 1), [["F 7"]]);
    }
}
