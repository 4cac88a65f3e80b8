//! Approving and signing a CertificateSigningRequest each take a right over its signer, and none may ask for more than
//! can be taken away again.

use coracle_api::{AnyKind, ApiError, Kind, certificates::CertificateSigningRequest as Request};
use coracle_pki::SigningRequest;

use super::{Change, Plugin};
use crate::{access::Attributes, caller::MASTERS, pipeline::Call};

const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";

pub struct CertificateSubjectRestriction;

impl Plugin for CertificateSubjectRestriction {
    fn approve(&self, call: &Call, change: Change, object: &dyn AnyKind) -> Result<(), ApiError> {
        let request =
            object.downcast_ref::<Request>().filter(|it| change.is_create() && it.spec.signer_name == CLIENT_SIGNER);
        let Some(request) = request else { return Ok(()) };
        let asked = SigningRequest::parse(&request.spec.request).map_err(|cause| call.forbid(object, cause))?;
        if asked.organizations.iter().any(|group| group == MASTERS) {
            return Err(
                call.forbid(object, format_args!("use of {CLIENT_SIGNER} signer with {MASTERS} group is not allowed"))
            );
        }
        Ok(())
    }
}

impl Call<'_> {
    /// CertificateApproval and CertificateSigning. They are no [`Plugin`]s because an authorizer may have to be waited for.
    pub(super) async fn require_right_over_signer(
        &self,
        change: Change<'_>,
        object: &dyn AnyKind,
    ) -> Result<(), ApiError> {
        let Some((old, new)) = change.old::<Request>().zip(object.downcast_ref::<Request>()) else { return Ok(()) };
        let verb = match self.endpoint.subresource_name() {
            "approval" => "approve",
            "status" if new.status != old.status => "sign",
            _ => return Ok(()),
        };
        let signer = &*old.spec.signer_name;
        let whole_domain = format!("{}/*", signer.split_once('/').map_or(signer, |(domain, _)| domain));
        for name in [signer, &whole_domain] {
            let wanted =
                Attributes { version: "*", resource: "signers", ..Attributes::on(verb, Request::RESOURCE, "", name) };
            // Boxed, so that it does not make every write larger.
            if Box::pin(self.pipeline.decide(&self.caller.user, &wanted)).await.allows() {
                return Ok(());
            }
        }
        Err(self.forbid(object, format_args!("user not permitted to {verb} requests with signerName {signer:?}")))
    }
}
