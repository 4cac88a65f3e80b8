//! Objects and lists in the format that a client asked for.

use std::{borrow::Cow, iter};

use coracle_api::{
    ApiError, Described, Message, Object, json,
    meta::{ListMeta, PartialObjectMetadata, PartialObjectMetadataList, Status},
    protobuf::Envelope,
    request::Page,
    table::MessageType,
    wire, yaml,
};
use http::{header, request::Parts};

use super::{
    accept::{self, Encoding, Format, Offer, Projection, header_text},
    query::Query,
    response::{self, CHUNK_BYTES, CHUNK_ROOM, Chunks, Response},
    table::Tabulator,
};
use crate::catalog::Endpoint;

/// The number of `items` in every List kind, after `metadata`.
const ITEMS: u32 = 2;

#[derive(Clone, Copy, Default)]
pub struct Renderer {
    pub format: Format,
    pub tabulator: Tabulator,
    is_pretty: bool,
    may_gzip: bool,
}

impl Renderer {
    pub fn negotiate(request: &Parts, query: &Query, offer: Offer) -> Result<Self, ApiError> {
        let is_read_by_a_person = || {
            let agent = header_text(&request.headers, header::USER_AGENT);
            ["curl", "Wget", "Mozilla"].iter().any(|tool| agent.starts_with(tool))
        };
        let format = accept::format(&request.headers, offer)?;
        let include_object = if format.projection == Projection::Table { query.text("includeObject") } else { "" };
        Ok(Self {
            format,
            tabulator: Tabulator::new(include_object)?,
            is_pretty: query.optional_flag("pretty").unwrap_or_else(is_read_by_a_person),
            may_gzip: accept::takes_gzip(&request.headers),
        })
    }

    pub fn error(self, error: &ApiError) -> Response {
        let mut response = self.status(&error.0);
        if let Some(seconds) =
            error.0.details.as_ref().map(|details| details.retry_after_seconds).filter(|seconds| *seconds > 0)
        {
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }

    pub fn status(self, status: &Status) -> Response {
        let code = status.code.try_into().ok().filter(|code| *code > 0).unwrap_or(200);
        response::with_status(code, self.message(status))
    }

    /// A message that has no other projection, such as a Status.
    pub fn message(self, message: &dyn Message) -> Response {
        self.finish(self.encoded(message.message_type(), &message.encode()))
    }

    pub fn object(self, endpoint: Endpoint, object: &Object) -> Result<Response, ApiError> {
        object.preload();
        if self.format.projection == Projection::Table {
            return Ok(self.finish(self.tabulator.one(endpoint, object, true)?));
        }
        let (r#type, bytes) = self.project(endpoint.message(), object);
        Ok(self.finish(self.encoded(r#type, &bytes)))
    }

    pub fn page(self, endpoint: Endpoint, page: Page) -> Result<Response, ApiError> {
        let (item, list) = (endpoint.message(), endpoint.served.resource.list.ok_or_else(ApiError::no_such_path)?);
        let list = if self.format.projection == Projection::Metadata { PartialObjectMetadataList::TYPE } else { list };
        let Page { metadata, items } = page;
        let mut chunks = match self.format {
            Format { projection: Projection::Table, encoding: Encoding::Yaml } => {
                return Ok(self.finish(self.tabulator.table(endpoint, &metadata, &items, true)?));
            }
            Format { projection: Projection::Table, .. } => self.tabulator.chunks(endpoint, &metadata, items),
            Format { encoding: Encoding::Protobuf, .. } => self.protobuf_list(item, list, &metadata, items),
            Format { encoding: Encoding::Yaml, .. } => self.yaml_list(item, list, &metadata, items),
            Format { encoding: Encoding::Json, .. } => self.json_list(item, list, &metadata, items),
        };
        if self.format.encoding == Encoding::Json && self.is_pretty {
            let mut depth = 0;
            chunks = Box::new(chunks.map(move |chunk| indented(&chunk, &mut depth)));
        }
        Ok(response::chunked(self.format.encoding.media_type(), chunks, self.may_gzip))
    }

    /// The type and the bytes of what is shown of an object, unless that is a table.
    pub fn project<'a>(
        self,
        r#type: &'static MessageType,
        object: &'a Object,
    ) -> (&'static MessageType, Cow<'a, [u8]>) {
        match self.format.projection {
            Projection::Metadata => (PartialObjectMetadata::TYPE, metadata_only(object).into()),
            Projection::Whole | Projection::Table => (r#type, object.bytes().into()),
        }
    }

    /// Protobuf, or else the JSON from which `finish` makes the other encodings.
    fn encoded(self, r#type: &MessageType, canonical: &[u8]) -> Vec<u8> {
        if self.format.encoding == Encoding::Protobuf {
            return Envelope::new(r#type, canonical).to_vec();
        }
        let mut out = Vec::with_capacity(2 * canonical.len() + 128);
        json::write_object(r#type, canonical, &mut out);
        out.push(b'\n');
        out
    }

    fn finish(self, body: Vec<u8>) -> Response {
        let body = match self.format.encoding {
            Encoding::Json if self.is_pretty => indented(&body, &mut 0),
            Encoding::Yaml => as_yaml(&body).unwrap_or(body),
            _ => body,
        };
        let media_type = self.format.encoding.media_type();
        if body.len() < CHUNK_BYTES {
            return response::whole(media_type, body);
        }
        response::chunked(media_type, Box::new(iter::once(body)), self.may_gzip)
    }

    fn json_list(
        self,
        item: &'static MessageType,
        list: &MessageType,
        metadata: &ListMeta,
        items: Vec<Object>,
    ) -> Chunks {
        let mut head = list_head(list, metadata);
        head.extend_from_slice(br#","items":["#);
        in_chunks(head, items, b"]}\n", move |index, object, out| {
            out.extend_from_slice(if index == 0 { b"" } else { b"," });
            let (r#type, bytes) = self.project(item, object);
            json::write_item(r#type, &bytes, out);
        })
    }

    fn yaml_list(
        self,
        item: &'static MessageType,
        list: &MessageType,
        metadata: &ListMeta,
        items: Vec<Object>,
    ) -> Chunks {
        let mut head = as_yaml(&[&list_head(list, metadata), &b"}"[..]].concat()).unwrap_or_default();
        head.extend_from_slice(if items.is_empty() { b"items: []\n" } else { b"items:\n" });
        in_chunks(head, items, b"", move |_, object, out| {
            let ((r#type, bytes), mut entry) = (self.project(item, object), Vec::new());
            json::write_item(r#type, &bytes, &mut entry);
            let between = |before: &[u8], after: &[u8]| [before, &entry, after].concat();
            out.extend(as_yaml(&between(b"[", b"]")).unwrap_or_else(|| between(b"- ", b"\n")));
        })
    }

    fn protobuf_list(
        self,
        item: &'static MessageType,
        list: &MessageType,
        metadata: &ListMeta,
        items: Vec<Object>,
    ) -> Chunks {
        let (mut first, mut head, mut header) = (Vec::new(), Vec::new(), Vec::new());
        wire::put_bytes(1, &metadata.encode(), &mut first);
        let mut size_of = |object| {
            let length = self.project(item, object).1.len();
            header.clear();
            wire::put_header(ITEMS, length, &mut header);
            header.len() + length
        };
        let length = first.len() + items.iter().map(&mut size_of).sum::<usize>();
        Envelope::write_header(list.api_version, list.kind, length, &mut head);
        head.append(&mut first);
        in_chunks(head, items, b"", move |_, object, out| wire::put_bytes(ITEMS, &self.project(item, object).1, out))
    }
}

/// JSON up to the end of a list's metadata.
fn list_head(list: &MessageType, metadata: &ListMeta) -> Vec<u8> {
    let mut head = format!(r#"{{"kind":"{}","apiVersion":"{}","metadata":"#, list.kind, list.api_version).into_bytes();
    json::write_item(ListMeta::TYPE, &metadata.encode(), &mut head);
    head
}

/// `None` if the tree is too deep to rebuild. The JSON then has to do, since it is YAML too.
fn as_yaml(text: &[u8]) -> Option<Vec<u8>> {
    json::parse(text).and_then(|tree| yaml::to_string(&tree)).ok().map(String::into_bytes)
}

pub fn metadata_only(object: &Object) -> Vec<u8> {
    let mut bytes = Vec::new();
    wire::put_bytes(1, object.meta().bytes(), &mut bytes);
    bytes
}

/// Every chunk but the last has at least [`CHUNK_BYTES`].
pub fn in_chunks(
    head: Vec<u8>,
    items: Vec<Object>,
    tail: &'static [u8],
    write: impl Fn(usize, &Object, &mut Vec<u8>) + Send + 'static,
) -> Chunks {
    let (mut next, mut items) = (Some(head), items.into_iter().enumerate().peekable());
    Box::new(iter::from_fn(move || {
        let mut chunk = next.take()?;
        while let Some((index, object)) = items.next() {
            items.peek().inspect(|(_, following)| following.preload());
            write(index, &object, &mut chunk);
            if chunk.len() >= CHUNK_BYTES {
                next = Some(Vec::with_capacity(CHUNK_ROOM));
                return Some(chunk);
            }
        }
        chunk.extend_from_slice(tail);
        Some(chunk)
    }))
}

/// Spreads compact JSON over lines. A tree would lose the order of its keys. The text may be a chunk that begins
/// after a value, at `depth`.
fn indented(compact: &[u8], depth: &mut usize) -> Vec<u8> {
    let (mut out, mut quoted, mut escaped) = (Vec::new(), false, false);
    let break_line =
        |out: &mut Vec<u8>, depth: usize| out.extend(iter::once(b'\n').chain(iter::repeat_n(b' ', 2 * depth)));
    let mut bytes = compact.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        if !quoted && matches!(byte, b'}' | b']') {
            *depth -= 1;
            break_line(&mut out, *depth);
        }
        out.push(byte);
        match byte {
            _ if quoted => {}
            b':' => out.push(b' '),
            b',' => break_line(&mut out, *depth),
            b'{' | b'[' => match bytes.next_if(|next| matches!(next, b'}' | b']')) {
                Some(close) => out.push(close),
                None => {
                    *depth += 1;
                    break_line(&mut out, *depth);
                }
            },
            _ => {}
        }
    }
    out
}

#[cfg(test)]
mod tests {
    #[test]
    fn indenting_leaves_strings_and_empty_values_alone() {
        let pretty = super::indented(br#"{"b":[1,{}],"a":"x,\":{"}"#, &mut 0);
        assert_eq!(String::from_utf8(pretty).unwrap(), "{\n  \"b\": [\n    1,\n    {}\n  ],\n  \"a\": \"x,\\\":{\"\n}");
    }
}
