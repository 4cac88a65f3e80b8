//! Go's clients name the socket's path as the `:authority` of a request, and the HTTP/2 library refuses that as
//! malformed. So it is overwritten on its way in, with a name of the same length, which moves no other byte.

use std::io;

use bytes::Bytes;
use futures_util::stream;
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

const PREFACE_BYTES: usize = 24;
const HEAD_BYTES: usize = 9;
/// The server announces no larger frames.
const MOST_PAYLOAD_BYTES: usize = 16 << 10;
const HEADERS: u8 = 1;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;
/// Its place in HPACK's static table.
const AUTHORITY: usize = 1;

/// What a client of HTTP/2 sends, with a harmless authority in each request.
pub fn mended(client: impl AsyncRead + Send + 'static) -> impl AsyncRead + Send + Unpin {
    let pieces = stream::try_unfold((Box::pin(BufReader::new(client)), true), async |(mut client, is_first)| {
        let mut piece = vec![0; if is_first { PREFACE_BYTES } else { HEAD_BYTES }];
        match client.read_exact(&mut piece).await {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            read => read?,
        };
        if let [a, b, c, kind, flags, _, _, _, _] = piece[..] {
            let length = u32::from_be_bytes([0, a, b, c]) as usize;
            if length > MOST_PAYLOAD_BYTES {
                return Err(io::Error::other("a frame is too large"));
            }
            piece.resize(HEAD_BYTES + length, 0);
            client.read_exact(&mut piece[HEAD_BYTES..]).await?;
            let start = HEAD_BYTES + usize::from(flags & PADDED != 0) + 5 * usize::from(flags & PRIORITY != 0);
            if kind == HEADERS {
                piece.get_mut(start..).and_then(overwrite_authority);
            }
        }
        Ok(Some((Bytes::from(piece), (client, false))))
    });
    StreamReader::new(Box::pin(pieces))
}

/// The new value is no longer than the old one decoded, so the server's table keeps every entry that the client's has.
fn overwrite_authority(block: &mut [u8]) -> Option<()> {
    let mut at = 0;
    loop {
        let (bits, has_value) = match *block.get(at)? {
            0x80.. => (7, false),
            0x40.. => (6, true),
            0x20.. => (5, false),
            _ => (4, true),
        };
        let index = integer(block, &mut at, bits)?;
        if !has_value {
            continue;
        }
        let is_authority = if index == 0 { string(block, &mut at)? == b":authority" } else { index == AUTHORITY };
        let start = at;
        let value = string(block, &mut at)?;
        if is_authority {
            value.fill(b'a');
            // No longer in Huffman's code.
            block[start] &= 0x7f;
            return Some(());
        }
    }
}

fn string<'a>(block: &'a mut [u8], at: &mut usize) -> Option<&'a mut [u8]> {
    let length = integer(block, at, 7)?;
    *at += length;
    block.get_mut(*at - length..*at)
}

/// One that begins in the last `bits` of a byte.
fn integer(block: &[u8], at: &mut usize, bits: u32) -> Option<usize> {
    let mut next = || block.get(*at).inspect(|_| *at += 1).map(|byte| usize::from(*byte));
    let full = (1 << bits) - 1;
    let mut value = next()? & full;
    if value < full {
        return Some(value);
    }
    for shift in [0, 7, 14] {
        let byte = next()?;
        value += (byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_authority_changes() {
        let connection = |kind: u8, flags: u8, payload: &[u8]| {
            [&[b'P'; PREFACE_BYTES][..], &[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, 1], payload].concat()
        };
        let long = |first: u8, filler: u8| [&[0x41, first, 3][..], &[filler; 130]].concat();
        for (kind, flags, sent, expected) in [
            (
                HEADERS,
                4,
                &b"\x83\x86\x44\x02/m\x41\x83%2F\x5f\x01x"[..],
                &b"\x83\x86\x44\x02/m\x41\x03aaa\x5f\x01x"[..],
            ),
            (HEADERS, 4, b"\x3f\x01\x40\x0a:authority\x02/s", b"\x3f\x01\x40\x0a:authority\x02aa"),
            (HEADERS, PADDED | PRIORITY, b"\0\x01\x01\x01\x01\x01\x01\x01/", b"\0\x01\x01\x01\x01\x01\x01\x01a"),
            (HEADERS, 4, &long(0xff, b'/'), &long(0x7f, b'a')),
            (HEADERS, 0, b"\x41\x05/cut", b"\x41\x05/cut"),
            (0, 0, b"\x41\x04data", b"\x41\x04data"),
        ] {
            let mut received = Vec::new();
            mended(io::Cursor::new(connection(kind, flags, sent))).read_to_end(&mut received).await.unwrap();
            assert_eq!(received, connection(kind, flags, expected));
        }
    }
}
