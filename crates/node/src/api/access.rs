//! Who may call the node. The API server is asked about every call, so a right that is taken away ends at once.

use coracle_api::authentication::{TokenReview, TokenReviewSpec, UserInfo};
use coracle_api::authorization::{ExtraValue, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use coracle_api::{ApiError, Kind, Time};
use coracle_client::Client;
use coracle_pki::{Identity, validity};
use http::request::Parts;
use http::{Method, StatusCode, header};

use super::reply::Failure;

pub struct Gate {
    pub client: Client,
    pub node_name: String,
}

impl Gate {
    /// `certificate` has been verified by the handshake. `root` is the first segment of the path.
    pub(super) async fn admit(&self, certificate: Option<&[u8]>, request: &Parts, root: &str) -> Result<(), Failure> {
        let user = match certificate.and_then(holder) {
            Some(user) => Some(user),
            None => self.bearer(request).await?,
        };
        let user = user.ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, "Unauthorized"))?;
        let (verb, subresources) = (verb(&request.method, root), subresources(root));
        for subresource in subresources {
            if self.allows(&user, verb, subresource).await? {
                return Ok(());
            }
        }
        let (name, subresources) = (user.username, subresources.join(" "));
        let message = format!("Forbidden (user={name}, verb={verb}, resource=nodes, subresource(s)=[{subresources}])");
        Err(Failure::new(StatusCode::FORBIDDEN, message))
    }

    async fn bearer(&self, request: &Parts) -> Result<Option<UserInfo>, Failure> {
        let Some(token) =
            request.headers.get(header::AUTHORIZATION).and_then(|it| coracle_pki::bearer_token(it.as_bytes()))
        else {
            return Ok(None);
        };
        let spec = TokenReviewSpec { token: token.into(), audiences: Vec::new() };
        let status = self.review(TokenReview { spec, ..TokenReview::default() }).await?.status;
        Ok(status.authenticated.then_some(status.user))
    }

    async fn allows(&self, user: &UserInfo, verb: &str, subresource: &str) -> Result<bool, Failure> {
        let wanted = ResourceAttributes {
            verb: verb.into(),
            version: "v1".into(),
            resource: "nodes".into(),
            subresource: subresource.into(),
            name: self.node_name.clone(),
            ..ResourceAttributes::default()
        };
        let UserInfo { username: user, uid, groups, extra } = user.clone();
        let extra = extra.into_iter().map(|(key, values)| (key, ExtraValue { items: values.items })).collect();
        let (resource_attributes, non_resource_attributes) = (Some(wanted.into()), None);
        let spec = SubjectAccessReviewSpec { resource_attributes, non_resource_attributes, user, groups, extra, uid };
        Ok(self.review(SubjectAccessReview { spec, ..SubjectAccessReview::default() }).await?.status.allowed)
    }

    async fn review<K: Kind>(&self, question: K) -> Result<K, Failure> {
        let answer = async { Ok::<K, ApiError>(self.client.api("").create(&question).await?.decode()?) };
        answer.await.map_err(|error| {
            tracing::warn!(%error, "cannot check a call to the node API");
            Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the API server cannot be asked about this call")
        })
    }
}

/// A connection may outlast its certificate.
fn holder(certificate: &[u8]) -> Option<UserInfo> {
    validity(certificate).ok().filter(|valid| valid.contains(&Time::now().seconds()))?;
    let Identity { user, mut groups } = Identity::from_certificate(certificate).ok()?;
    groups.push("system:authenticated".into());
    Some(UserInfo { username: user, groups, ..UserInfo::default() })
}

fn verb(method: &Method, root: &str) -> &'static str {
    match *method {
        // A WebSocket opens with a GET, and the right to read must not be enough to run a command.
        _ if matches!(root, "exec" | "attach" | "portForward") => "create",
        Method::GET | Method::HEAD => "get",
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ => "",
    }
}

/// The right to any one of them will do.
fn subresources(root: &str) -> &'static [&'static str] {
    match root {
        "pods" => &["pods", "proxy"],
        "healthz" => &["healthz", "proxy"],
        "configz" => &["configz", "proxy"],
        "stats" => &["stats"],
        "metrics" => &["metrics"],
        _ => &["proxy"],
    }
}
