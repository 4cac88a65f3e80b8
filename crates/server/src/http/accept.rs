//! Which form of an answer a client wants.

use coracle_api::{ApiError, json, protobuf, yaml};
use http::{HeaderMap, header};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Json,
    Yaml,
    Protobuf,
}

impl Encoding {
    pub fn named(media_type: &str) -> Option<Self> {
        [Self::Json, Self::Yaml, Self::Protobuf].into_iter().find(|it| it.media_type().eq_ignore_ascii_case(media_type))
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => json::MEDIA_TYPE,
            Self::Yaml => yaml::MEDIA_TYPE,
            Self::Protobuf => protobuf::MEDIA_TYPE,
        }
    }
}

/// How much of each object is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Projection {
    #[default]
    Whole,
    Metadata,
    Table,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Format {
    pub encoding: Encoding,
    pub projection: Projection,
}

/// One entry of an `Accept` header, or a `Content-Type`.
#[derive(Clone, Copy)]
pub struct MediaRange<'a>(pub &'a str);

impl<'a> MediaRange<'a> {
    pub fn media_type(self) -> &'a str {
        self.0.split([';']).next().unwrap_or_default().trim_ascii()
    }

    pub fn parameter(self, name: &str) -> Option<&'a str> {
        let mut parameters = self.0.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
        parameters.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    }

    pub fn is_wildcard(self) -> bool {
        matches!(self.media_type(), "" | "*" | "*/*" | "application/*")
    }

    fn quality(self) -> f32 {
        self.parameter("q").and_then(|quality| quality.parse().ok()).unwrap_or(1.0)
    }

    fn format(self) -> Option<Format> {
        let encoding = if self.is_wildcard() { Encoding::Json } else { Encoding::named(self.media_type())? };
        let projection = match (self.parameter("as"), self.parameter("g"), self.parameter("v")) {
            (None, ..) => Projection::Whole,
            (Some("Table"), Some("meta.k8s.io"), Some("v1")) if encoding != Encoding::Protobuf => Projection::Table,
            (Some("PartialObjectMetadata" | "PartialObjectMetadataList"), Some("meta.k8s.io"), Some("v1")) => {
                Projection::Metadata
            }
            _ => return None,
        };
        Some(Format { encoding, projection })
    }
}

pub fn header_text(headers: &HeaderMap, name: header::HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The entries of the `Accept` header, most wanted first.
pub fn ranges(headers: &HeaderMap) -> Vec<MediaRange<'_>> {
    let mut ranges: Vec<_> = header_text(headers, header::ACCEPT).split(',').map(MediaRange).collect();
    ranges.sort_by(|a, b| b.quality().total_cmp(&a.quality()).then(a.is_wildcard().cmp(&b.is_wildcard())));
    ranges
}

/// The formats that only some answers have.
#[derive(Clone, Copy)]
pub struct Offer {
    pub table: bool,
    /// Of whole objects. Their metadata alone always has it.
    pub protobuf: bool,
}

impl Offer {
    /// For a message that is not an object of a resource.
    pub const MESSAGE: Self = Self { table: false, protobuf: true };

    fn includes(self, format: Format) -> bool {
        match format.projection {
            Projection::Table => self.table,
            Projection::Whole => self.protobuf || format.encoding != Encoding::Protobuf,
            Projection::Metadata => true,
        }
    }
}

pub fn format(headers: &HeaderMap, offer: Offer) -> Result<Format, ApiError> {
    if header_text(headers, header::ACCEPT) == json::MEDIA_TYPE {
        return Ok(Format::default());
    }
    let offered = &[json::MEDIA_TYPE, yaml::MEDIA_TYPE, protobuf::MEDIA_TYPE][..2 + usize::from(offer.protobuf)];
    let mut formats = ranges(headers).into_iter().filter_map(MediaRange::format);
    formats.find(|format| offer.includes(*format)).ok_or_else(|| not_acceptable(offered))
}

pub fn not_acceptable(offered: &[&str]) -> ApiError {
    ApiError::new(406, "NotAcceptable", format!("only the following media types are accepted: {}", offered.join(", ")))
}

pub fn takes_gzip(headers: &HeaderMap) -> bool {
    let mut codings = header_text(headers, header::ACCEPT_ENCODING).split([',']).map(MediaRange);
    codings.any(|coding| coding.media_type() == "gzip" && coding.quality() > 0.0)
}

#[cfg(test)]
mod tests {
    use super::{Encoding::*, Projection::*, *};

    #[test]
    fn the_most_wanted_format_that_exists_is_chosen() {
        let cases = [
            ("", Some((Json, Whole))),
            ("application/json", Some((Json, Whole))),
            ("*/*, application/yaml", Some((Yaml, Whole))),
            ("application/yaml;q=0.5, application/vnd.kubernetes.protobuf;stream=watch", Some((Protobuf, Whole))),
            ("application/json;as=Table;v=v1;g=meta.k8s.io,application/json", Some((Json, Table))),
            ("application/json;as=Table;v=v9;g=meta.k8s.io,application/json", Some((Json, Whole))),
            (
                "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
                Some((Protobuf, Metadata)),
            ),
            ("application/vnd.kubernetes.protobuf;as=Table;v=v1;g=meta.k8s.io", None),
            ("text/xml", None),
        ];
        for (accept, expected) in cases {
            let headers = HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]);
            assert_eq!(
                format(&headers, Offer { table: true, protobuf: true })
                    .ok()
                    .map(|format| (format.encoding, format.projection)),
                expected,
                "{accept}"
            );
        }
    }
}
