//! The wire format of netlink: messages, each a fixed header followed by nested attributes.

use std::{io, iter};

const MESSAGE_HEADER: usize = size_of::<libc::nlmsghdr>();
const ATTRIBUTE_HEADER: usize = size_of::<libc::nlattr>();
const ALIGNMENT: usize = 4;

/// A run of requests being put together.
#[derive(Default)]
pub struct Writer(Vec<u8>);

impl Writer {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn request(&mut self, kind: u16, flags: i32, body: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.0.len();
        let flags = (flags | libc::NLM_F_REQUEST) as u16;
        self.0.extend([0; 4].into_iter().chain(kind.to_ne_bytes()).chain(flags.to_ne_bytes()).chain([0; 8]));
        body(self);
        let length = (self.0.len() - start) as u32;
        self.0[start..][..4].copy_from_slice(&length.to_ne_bytes());
        self
    }

    /// Appends a fixed header, or attributes that are already encoded.
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes);
        self
    }

    pub fn bytes(&mut self, kind: u16, value: &[u8]) -> &mut Self {
        self.attribute(kind, |this| this.raw(value))
    }

    pub fn string(&mut self, kind: u16, value: &str) -> &mut Self {
        self.attribute(kind, |this| this.raw(value.as_bytes()).raw(&[0]))
    }

    /// A number in the host's byte order, as routing wants it.
    pub fn u32(&mut self, kind: u16, value: u32) -> &mut Self {
        self.bytes(kind, &value.to_ne_bytes())
    }

    /// A number in network byte order, as netfilter wants it.
    pub fn be32(&mut self, kind: u16, value: u32) -> &mut Self {
        self.bytes(kind, &value.to_be_bytes())
    }

    pub fn nested(&mut self, kind: u16, content: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.attribute(kind | libc::NLA_F_NESTED as u16, content)
    }

    fn attribute(&mut self, kind: u16, content: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.0.len();
        content(self.raw(&[0; 2]).raw(&kind.to_ne_bytes()));
        let length = u16::try_from(self.0.len() - start).expect("long lists are split over several requests");
        self.0[start..][..2].copy_from_slice(&length.to_ne_bytes());
        self.0.resize(self.0.len().next_multiple_of(ALIGNMENT), 0);
        self
    }
}

pub struct Message<'a> {
    pub kind: u16,
    /// The port of the socket whose request led to it.
    pub cause: u32,
    /// What follows the message header.
    pub body: &'a [u8],
}

pub enum Reply<'a> {
    Data(Message<'a>),
    /// The failure of a request, or the end of a dump.
    Outcome(io::Result<()>),
}

pub fn replies(mut datagram: &[u8]) -> impl Iterator<Item = Reply<'_>> {
    iter::from_fn(move || {
        // An error quotes the whole request, so it may have been cut off at the end of the buffer.
        let length = (u32::from_ne_bytes(*datagram.first_chunk()?) as usize).min(datagram.len());
        let kind = u16::from_ne_bytes(*datagram.get(4..)?.first_chunk()?);
        let cause = u32::from_ne_bytes(*datagram.get(12..)?.first_chunk()?);
        let body = datagram.get(MESSAGE_HEADER..length)?;
        datagram = datagram.get(length.next_multiple_of(ALIGNMENT)..).unwrap_or_default();
        Some(match i32::from(kind) {
            libc::NLMSG_ERROR | libc::NLMSG_DONE => Reply::Outcome(match i32::from_ne_bytes(*body.first_chunk()?) {
                code @ ..0 => Err(io::Error::from_raw_os_error(-code)),
                _ => Ok(()),
            }),
            _ => Reply::Data(Message { kind, cause, body }),
        })
    })
}

/// A list of attributes in a reply.
#[derive(Clone, Copy)]
pub struct Attributes<'a>(pub &'a [u8]);

impl<'a> Attributes<'a> {
    pub fn get(self, wanted: u16) -> Option<&'a [u8]> {
        self.all().find(|(kind, _)| *kind == wanted).map(|(_, value)| value)
    }

    /// The kind and value of each.
    pub fn all(self) -> impl Iterator<Item = (u16, &'a [u8])> {
        let mut rest = self.0;
        iter::from_fn(move || {
            let length = usize::from(u16::from_ne_bytes(*rest.first_chunk()?));
            let kind = u16::from_ne_bytes(*rest.get(2..)?.first_chunk()?);
            let value = rest.get(ATTRIBUTE_HEADER..length)?;
            rest = rest.get(length.next_multiple_of(ALIGNMENT)..).unwrap_or_default();
            Some((kind & libc::NLA_TYPE_MASK as u16, value))
        })
    }

    pub fn nested(self, kind: u16) -> Option<Self> {
        self.get(kind).map(Self)
    }

    pub fn array<const N: usize>(self, kind: u16) -> Option<[u8; N]> {
        self.get(kind)?.try_into().ok()
    }

    pub fn be32(self, kind: u16) -> Option<u32> {
        self.array(kind).map(u32::from_be_bytes)
    }

    pub fn string(self, kind: u16) -> Option<String> {
        Some(String::from_utf8_lossy(self.get(kind)?).trim_end_matches('\0').to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_are_read_back_through_padding_and_nesting() {
        let mut writer = Writer::default();
        writer.request(20, 0, |body| body.string(1, "odd length").nested(2, |inner| inner.bytes(3, &[7]).u32(4, 9)));
        let Some(Reply::Data(Message { body, .. })) = replies(writer.as_bytes()).next() else { panic!("no message") };
        assert_eq!(Attributes(body).string(1).as_deref(), Some("odd length"));
        assert_eq!(Attributes(body).nested(2).unwrap().array(4), Some(9u32.to_ne_bytes()));
        assert_eq!(Attributes(body).get(4), None);
    }

    #[test]
    fn an_error_is_seen_even_when_its_message_is_cut_off() {
        let mut writer = Writer::default();
        writer.request(libc::NLMSG_ERROR as u16, 0, |body| body.raw(&(-libc::EEXIST).to_ne_bytes()).raw(&[0; 100]));
        let Some(Reply::Outcome(outcome)) = replies(&writer.as_bytes()[..30]).next() else { panic!("no outcome") };
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::AlreadyExists);
    }
}
