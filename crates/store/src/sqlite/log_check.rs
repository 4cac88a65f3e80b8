//! Finds damage in the write-ahead log that a killed process has left.
//!
//! SQLite reads the log up to the first frame with a wrong checksum, and silently drops the rest. That is right for a
//! transaction that a power cut has torn. But if a later transaction has begun, the commit had been acknowledged.

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;

type Checksum = [u32; 2];

/// Whether SQLite would drop a transaction that was durable.
pub fn hides_commits(log: &[u8], page_bytes: usize) -> bool {
    let Some((header, frames)) = log.split_at_checked(HEADER_BYTES) else { return false };
    let frames = frames.chunks_exact(FRAME_HEADER_BYTES + page_bytes);
    let is_header_sound = sum([0, 0], &header[..24]) == pair(&header[24..]);
    // Frames from before the log last started over have other salts.
    let salts = frames.clone().next().filter(|_| !is_header_sound).map_or(&header[16..24], |first| &first[8..16]);
    let (mut previous, mut follows_commit, mut is_broken) = (pair(&header[24..]), false, !is_header_sound);
    for frame in frames {
        let (is_current, stated) = (frame[8..16] == *salts, pair(&frame[16..]));
        let is_sound = is_current && sum(sum(previous, &frame[..8]), &frame[FRAME_HEADER_BYTES..]) == stated;
        if is_broken && is_sound && follows_commit {
            return true;
        }
        (previous, follows_commit, is_broken) = (stated, is_current && frame[4..8] != [0; 4], is_broken || !is_sound);
    }
    false
}

fn pair(bytes: &[u8]) -> Checksum {
    let words = bytes.as_chunks().0;
    [u32::from_be_bytes(words[0]), u32::from_be_bytes(words[1])]
}

/// In the byte order of the machine that wrote the log. Another machine's log has no sound frame, and so passes.
fn sum([mut first, mut second]: Checksum, bytes: &[u8]) -> Checksum {
    for [one, other] in bytes.as_chunks::<4>().0.as_chunks().0 {
        first = first.wrapping_add(u32::from_ne_bytes(*one)).wrapping_add(second);
        second = second.wrapping_add(u32::from_ne_bytes(*other)).wrapping_add(first);
    }
    [first, second]
}
