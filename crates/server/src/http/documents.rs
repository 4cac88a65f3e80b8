//! What the server says about itself: its version, discovery and OpenAPI.

use std::{collections::HashMap, env::consts, io::Read, iter, sync::Arc};

use bytes::Bytes;
use coracle_api::{
    ApiError,
    apidiscovery::APIGroupDiscoveryList,
    json,
    meta::APIGroupList,
    table::{KUBERNETES_VERSION, RESOURCES, Resource},
};
use coracle_openapi::{CustomSchema, discovery, v2, v3};
use flate2::read::GzDecoder;
use http::{HeaderValue, Method, header, request::Parts};
use ring::digest::{SHA256, digest};
use serde_json::json;
use tokio::{sync::Mutex, task::spawn_blocking};

use super::{
    accept::{self, MediaRange, Offer, header_text},
    action::unsupported_method,
    query::Query,
    render::Renderer,
    response::{self, Response},
};
use crate::{
    aggregation::Listing,
    catalog::{Edition, Served},
    pipeline::Pipeline,
    usage,
};

pub struct Documents {
    pipeline: Arc<Pipeline>,
    /// Each is made on first use, one at a time, and kept compressed. Only documents that exist are kept.
    made: Mutex<Made>,
}

#[derive(Default)]
struct Made {
    /// The state of the custom resources that the documents describe.
    edition: Edition,
    listing: Listing,
    documents: HashMap<Document, Compressed>,
}

/// The documents that are large, or that every client asks for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Document {
    CoreDiscovery,
    GroupDiscovery,
    OpenApiV2Json,
    OpenApiV2Protobuf,
    OpenApiV3Index,
    OpenApiV3(String),
}

#[derive(Clone)]
struct Compressed {
    gzip: Bytes,
    etag: HeaderValue,
}

impl Documents {
    pub fn new(pipeline: Arc<Pipeline>) -> Self {
        Self { pipeline, made: Mutex::default() }
    }

    pub async fn get(&self, request: &Parts, query: &Query<'_>) -> Result<Response, ApiError> {
        let response = self.find(request, query).await?;
        if request.method == Method::GET || request.method == Method::HEAD {
            Ok(response)
        } else {
            Err(unsupported_method())
        }
    }

    async fn find(&self, request: &Parts, query: &Query<'_>) -> Result<Response, ApiError> {
        let ranges = accept::ranges(&request.headers);
        let wants_aggregated = ranges.iter().any(|range| is_aggregated_discovery(*range));
        let path = request.uri.path().trim_matches('/');
        let document = match (path, path.strip_prefix("openapi/v3/")) {
            ("api", _) if wants_aggregated => Document::CoreDiscovery,
            ("apis", _) if wants_aggregated => Document::GroupDiscovery,
            ("openapi/v2", _) if [v2::PROTOBUF_ACCEPT, v2::PROTOBUF_MEDIA_TYPE].contains(&ranges[0].media_type()) => {
                Document::OpenApiV2Protobuf
            }
            ("openapi/v2", _) => Document::OpenApiV2Json,
            ("openapi/v3", _) => Document::OpenApiV3Index,
            (_, Some(group_version)) => Document::OpenApiV3(group_version.into()),
            _ => {
                return self
                    .plain_discovery(path, Renderer::negotiate(request, query, Offer::MESSAGE)?)
                    .ok_or_else(ApiError::no_such_path);
            }
        };
        let media_type = document.media_type();
        self.compressed(document).await?.respond(media_type, request)
    }

    fn plain_discovery(&self, path: &str, renderer: Renderer) -> Option<Response> {
        let resources = &self.pipeline.catalog.resources();
        let groups = || discovery::groups(&all_groups(resources, &self.pipeline.listing()));
        Some(match path.split('/').collect::<Vec<_>>()[..] {
            [""] => index(groups()),
            ["api"] => renderer.message(&discovery::api_versions(&self.pipeline.config.address.to_string())),
            ["api", version] => renderer.message(&discovery::resource_list(resources, "", version)?),
            ["apis"] => renderer.message(&groups()),
            ["apis", group] => renderer.message(groups().groups.iter().find(|it| it.name == group)?),
            ["apis", usage::GROUP, usage::VERSION] if self.pipeline.serves_usage() => {
                renderer.message(&usage::resource_list())
            }
            ["apis", group, version] if !group.is_empty() => {
                renderer.message(&discovery::resource_list(resources, group, version)?)
            }
            _ => return None,
        })
    }

    async fn compressed(&self, document: Document) -> Result<Compressed, ApiError> {
        let (mut made, catalog) = (self.made.lock().await, &self.pipeline.catalog);
        let (edition, listing) = (catalog.definitions.edition(), self.pipeline.listing());
        if (made.edition, &made.listing) != (edition, &listing) {
            (made.edition, made.listing) = (edition, listing.clone());
            made.documents.retain(|document, _| document.is_built_in());
        }
        if let Some(known) = made.documents.get(&document) {
            return Ok(known.clone());
        }
        let (wanted, custom) = (document.clone(), if document.is_built_in() { Vec::new() } else { catalog.custom() });
        let fresh = spawn_blocking(move || wanted.make(&custom, &listing).map(Compressed::new))
            .await
            .map_err(ApiError::internal)?;
        Ok(made.documents.entry(document).insert_entry(fresh.ok_or_else(ApiError::no_such_path)?).get().clone())
    }
}

fn all_groups(resources: &[&'static Resource], listing: &Listing) -> APIGroupDiscoveryList {
    let mut groups = discovery::aggregated(resources, discovery::Root::Groups);
    listing.merge(&mut groups.items);
    groups
}

fn index(APIGroupList { groups }: APIGroupList) -> Response {
    let fixed = ["/api", "/api/v1", "/apis", "/healthz", "/livez", "/openapi/v2", "/openapi/v3", "/readyz", "/version"];
    let groups = groups.into_iter().flat_map(|it| it.versions.into_iter().map(|it| it.group_version).chain([it.name]));
    let groups = groups.map(|it| format!("/apis/{it}"));
    let paths: std::collections::BTreeSet<_> = fixed.map(str::to_owned).into_iter().chain(groups).collect();
    response::whole(json::MEDIA_TYPE, format!("{:#}", json!({"paths": paths})))
}

fn is_aggregated_discovery(range: MediaRange) -> bool {
    let wanted = [("g", "apidiscovery.k8s.io"), ("v", "v2"), ("as", "APIGroupDiscoveryList")];
    range.media_type() == json::MEDIA_TYPE
        && wanted.into_iter().all(|(name, value)| range.parameter(name) == Some(value))
}

impl Document {
    /// Whether no definition and no other server can change it.
    fn is_built_in(&self) -> bool {
        match self {
            Self::CoreDiscovery => true,
            Self::OpenApiV3(path) => {
                let api_version = path.split_once('/').map(|(_, rest)| rest);
                RESOURCES.iter().any(|resource| Some(resource.api_version()) == api_version)
            }
            _ => false,
        }
    }

    fn make(&self, custom: &[Arc<Served>], listing: &Listing) -> Option<Vec<u8>> {
        let resources = &Vec::from_iter(RESOURCES.iter().chain(custom.iter().map(|served| served.resource)));
        let definitions = &|resource: &Resource| {
            let version = custom.iter().find(|served| served.resource == resource)?.custom.as_ref()?.version();
            Some(CustomSchema { props: version.props(), selectable: version.outline.selectable_fields.clone() })
        };
        Some(match self {
            Self::CoreDiscovery => json::to_vec(&discovery::aggregated(resources, discovery::Root::Core)),
            Self::GroupDiscovery => json::to_vec(&all_groups(resources, listing)),
            Self::OpenApiV2Json => v2::json(resources, definitions, &listing.openapi_v2()),
            Self::OpenApiV2Protobuf => v2::protobuf(resources, definitions, &listing.openapi_v2()),
            Self::OpenApiV3Index => v3::index(resources, listing.openapi_v3_paths()),
            Self::OpenApiV3(group_version) => v3::document(resources, definitions, group_version)?,
        })
    }

    fn media_type(&self) -> &'static str {
        match self {
            Self::CoreDiscovery | Self::GroupDiscovery => discovery::AGGREGATED_MEDIA_TYPE,
            Self::OpenApiV2Protobuf => v2::PROTOBUF_MEDIA_TYPE,
            _ => json::MEDIA_TYPE,
        }
    }
}

impl Compressed {
    fn new(content: Vec<u8>) -> Self {
        let etag = format!("\"{}\"", hex::encode_upper(digest(&SHA256, &content)));
        let gzip: Box<[u8]> = response::gzip(iter::once(content)).flatten().collect();
        Self { gzip: gzip.into(), etag: etag.try_into().expect("hexadecimal digits are valid in a header") }
    }

    fn respond(self, media_type: &'static str, request: &Parts) -> Result<Response, ApiError> {
        let mut known = header_text(&request.headers, header::IF_NONE_MATCH).split(',');
        let mut response = if known.any(|etag| etag.trim() == self.etag) {
            response::with_status(304, response::whole(media_type, ""))
        } else if accept::takes_gzip(&request.headers) {
            response::marked_gzip(response::whole(media_type, self.gzip))
        } else {
            let mut content = Vec::new();
            GzDecoder::new(&*self.gzip).read_to_end(&mut content).map_err(ApiError::internal)?;
            response::whole(media_type, content)
        };
        response.headers_mut().insert(header::ETAG, self.etag);
        response.headers_mut().append(header::VARY, HeaderValue::from_static("Accept"));
        Ok(response)
    }
}

/// `None` for any path but `/version`.
pub fn version(path: &str) -> Option<Response> {
    if path.trim_matches('/') != "version" {
        return None;
    }
    let mut numbers = KUBERNETES_VERSION.trim_start_matches('v').split('.');
    let (major, minor) = (numbers.next(), numbers.next());
    let architecture = match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        same => same,
    };
    let version = json!({
        "major": major, "minor": minor, "emulationMajor": major, "emulationMinor": minor,
        "gitVersion": format!("{KUBERNETES_VERSION}+coracle.{}", env!("CARGO_PKG_VERSION")),
        "gitCommit": "", "gitTreeState": "", "buildDate": "", "goVersion": "", "compiler": "rustc",
        "platform": format!("{}/{architecture}", consts::OS),
    });
    Some(response::whole(json::MEDIA_TYPE, format!("{version:#}")))
}
