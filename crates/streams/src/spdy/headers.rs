//! Header blocks, which share one zlib stream in each direction.

use std::io;

use bytes::{Buf, BufMut};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};

use super::dictionary::dictionary;
use super::malformed;

pub const MAX_BLOCK_BYTES: usize = 16 << 10;

/// Names are in lower case.
#[derive(Default)]
pub struct Headers(Vec<(String, String)>);

impl Headers {
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        Self(pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn parse(mut block: &[u8]) -> Option<Self> {
        let count = block.try_get_u32().ok()?;
        let mut text = || {
            let length = block.try_get_u32().ok()?;
            Some(String::from_utf8_lossy(block.split_off(..length as usize)?).into_owned())
        };
        (0..count).map(|_| Some((text()?.to_ascii_lowercase(), text()?))).collect::<Option<_>>().map(Self)
    }
}

pub struct Inflater(Decompress);

impl Inflater {
    pub fn new() -> Self {
        Self(Decompress::new(true))
    }

    pub fn read(&mut self, mut input: &[u8]) -> io::Result<Headers> {
        let mut block = Vec::with_capacity(MAX_BLOCK_BYTES);
        loop {
            let before = self.0.total_in();
            let outcome = self.0.decompress_vec(input, &mut block, FlushDecompress::Sync);
            input.advance((self.0.total_in() - before) as usize);
            match outcome {
                Err(error) if error.needs_dictionary().is_some() => self.0.set_dictionary(&dictionary())?,
                Err(error) => return Err(error.into()),
                Ok(_) if block.len() >= MAX_BLOCK_BYTES => return Err(malformed("a header block is too long")),
                Ok(_) => return Headers::parse(&block).ok_or_else(|| malformed("a header block is cut short")),
            };
        }
    }
}

pub struct Deflater(Compress);

impl Deflater {
    pub fn new() -> Self {
        let mut zlib = Compress::new(Compression::fast(), true);
        zlib.set_dictionary(&dictionary()).expect("a new stream takes a dictionary");
        Self(zlib)
    }

    pub fn block(&mut self, Headers(pairs): &Headers) -> io::Result<Vec<u8>> {
        let mut plain = Vec::from((pairs.len() as u32).to_be_bytes());
        for text in pairs.iter().flat_map(|(name, value)| [name, value]) {
            plain.put_u32(text.len() as u32);
            plain.put_slice(text.as_bytes());
        }
        let mut block = Vec::with_capacity(64 + 2 * plain.len());
        self.0.compress_vec(&plain, &mut block, FlushCompress::Sync)?;
        Ok(block)
    }
}
