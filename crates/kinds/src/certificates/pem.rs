//! The PEM text of a request and of its answer.

use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::error::X509Error;
use x509_parser::pem::Pem;
use x509_parser::prelude::FromDer;

use crate::check::{Verdict, must};

/// The first block is a request, signed with the key that it presents.
pub fn signed_request(text: &[u8]) -> Verdict {
    let block = Pem::iter_from_buffer(text).next().and_then(Result::ok);
    let block = block.filter(|block| block.label == "CERTIFICATE REQUEST");
    let block = block.ok_or("PEM block type must be CERTIFICATE REQUEST")?;
    let (rest, request) = X509CertificationRequest::from_der(&block.contents)
        .map_err(|error| format!("the request is malformed: {error}"))?;
    must(rest.is_empty(), "the request has trailing data")?;
    request.verify_signature().map_err(|error| match error {
        X509Error::SignatureUnsupportedAlgorithm => {
            "must be signed with RSA, with Ed25519, or with P-256 or P-384 over SHA-256 or SHA-384".into()
        }
        _ => "the signature does not fit the request's key, or that is an RSA key of fewer than 2048 bits".into(),
    })
}

/// There is at least one block, and each is a certificate. Text between them is allowed.
pub fn certificate_chain(text: &[u8]) -> Verdict {
    let blocks: Vec<Pem> =
        Pem::iter_from_buffer(text).collect::<Result<_, _>>().map_err(|error| format!("malformed PEM: {error}"))?;
    must(!blocks.is_empty(), "must contain at least one CERTIFICATE PEM block")?;
    blocks.iter().try_for_each(|block| {
        must(block.label == "CERTIFICATE", "only CERTIFICATE PEM blocks are allowed")?;
        must(block.parse_x509().is_ok(), "a certificate is malformed")
    })
}
