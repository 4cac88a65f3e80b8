//! Makes a certificate for any subject and any key.
//!
//! rcgen holds one value for each attribute of a subject, and knows only some types of key. So it writes a draft with
//! stand-ins for both, which are then exchanged for the real ones and signed again.

use rcgen::{
    CertificateParams, DistinguishedName, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose,
    SanType, SigningKey,
};
use ring::digest::{SHA256, digest};
use ring::rand::{self, SystemRandom};
use x509_parser::time::ASN1Time;
use yasna::models::ObjectIdentifier;

use crate::{AlternativeNames, Error, SigningRequest, Terms, Usage};

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const ORGANIZATION: &[u64] = &[2, 5, 4, 10];
const EMPTY_SUBJECT: &[u8] = &[0x30, 0];
/// The usual length of a key's identifier.
const KEY_ID_BYTES: usize = 20;

/// Returns the certificate in PEM form. It is never that of an authority.
pub(crate) fn issue(issuer: &Issuer<'_, KeyPair>, request: &SigningRequest, terms: &Terms) -> Result<String, Error> {
    let draft = parameters(request, terms)?.signed_by(issuer.key(), issuer)?;
    let [body, algorithm, _signature] = elements(draft.der())?;
    let [version, serial, inner_algorithm, issuer_name, validity, _subject, _key, extensions] = elements(&body)?;
    let (subject, key) = (&request.subject, &request.public_key);
    let body = sequence(&[&version, &serial, &inner_algorithm, &issuer_name, &validity, subject, key, &extensions]);
    let signature = issuer.key().sign(&body)?;
    let signature = yasna::construct_der(|writer| writer.write_bitvec_bytes(&signature, signature.len() * 8));
    let block = pem::Pem::new("CERTIFICATE", sequence(&[&body, &algorithm, &signature]));
    Ok(pem::encode_config(&block, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF)))
}

/// A subject in DER.
pub(crate) fn subject(common_name: &str, organizations: &[String]) -> Vec<u8> {
    let attributes = organizations.iter().map(|name| (ORGANIZATION, name.as_str())).chain([(COMMON_NAME, common_name)]);
    yasna::construct_der(|writer| {
        writer.write_sequence(|writer| {
            for (attribute, value) in attributes {
                writer.next().write_set(|writer| {
                    writer.next().write_sequence(|writer| {
                        writer.next().write_oid(&ObjectIdentifier::from_slice(attribute));
                        writer.next().write_utf8_string(value);
                    });
                });
            }
        });
    })
}

fn parameters(request: &SigningRequest, terms: &Terms) -> Result<CertificateParams, Error> {
    let time = |seconds| ASN1Time::from_timestamp(seconds).map(|time| time.to_datetime()).map_err(failed);
    let serial: [u8; 16] = rand::generate(&SystemRandom::new()).map_err(failed)?.expose();
    let mut params = CertificateParams::default();
    if request.subject == EMPTY_SUBJECT {
        // This marks the alternative names as critical, as they must be without a subject.
        params.distinguished_name = DistinguishedName::new();
    }
    params.serial_number = Some(serial.to_vec().into());
    params.subject_alt_names = alternative_names(&request.names)?;
    (params.not_before, params.not_after) = (time(*terms.validity.start())?, time(*terms.validity.end())?);
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_identifier_method =
        KeyIdMethod::PreSpecified(digest(&SHA256, &request.public_key).as_ref()[..KEY_ID_BYTES].into());
    // OpenSSL's strict mode, which Python turns on, refuses certificates without it.
    params.use_authority_key_identifier_extension = true;
    for usage in &terms.usages {
        match usage {
            Usage::DigitalSignature => params.key_usages.push(KeyUsagePurpose::DigitalSignature),
            Usage::KeyEncipherment => params.key_usages.push(KeyUsagePurpose::KeyEncipherment),
            Usage::ClientAuth => params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth),
            Usage::ServerAuth => params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth),
        }
    }
    Ok(params)
}

fn alternative_names(names: &AlternativeNames) -> Result<Vec<SanType>, rcgen::Error> {
    let hosts = names.hosts.iter().map(|host| host.as_str().try_into().map(SanType::DnsName));
    let emails = names.emails.iter().map(|email| email.as_str().try_into().map(SanType::Rfc822Name));
    let addresses = names.addresses.iter().map(|&address| Ok(SanType::IpAddress(address)));
    let uris = names.uris.iter().map(|uri| uri.as_str().try_into().map(SanType::URI));
    hosts.chain(emails).chain(addresses).chain(uris).collect()
}

fn elements<const N: usize>(sequence: &[u8]) -> Result<[Vec<u8>; N], Error> {
    let elements = yasna::parse_der(sequence, |reader| reader.collect_sequence_of(|reader| reader.read_der()));
    elements.map_err(failed)?.try_into().map_err(|_| failed("the draft has an unexpected form"))
}

fn sequence(elements: &[&Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|writer| elements.iter().for_each(|it| writer.next().write_der(it)))
    })
}

fn failed(cause: impl ToString) -> Error {
    Error::Issue(cause.to_string())
}

#[cfg(test)]
mod tests {
    use rcgen::BasicConstraints;
    use x509_parser::pem::parse_x509_pem;

    use super::*;
    use crate::{Authority, expiry};

    #[test]
    fn a_request_with_any_key_gets_its_subject_and_names_and_no_more() {
        let authority = Authority::generate().unwrap();
        let (_, root) = parse_x509_pem(authority.certificate_pem().as_bytes()).unwrap();
        for algorithm in [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519] {
            let mut wanted = CertificateParams::new(["a.example".to_owned(), "10.0.0.1".to_owned()]).unwrap();
            wanted.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            wanted.key_usages = vec![KeyUsagePurpose::KeyCertSign];
            let key = KeyPair::generate_for(algorithm).unwrap();
            let request = SigningRequest::parse(wanted.serialize_request(&key).unwrap().pem().unwrap().as_bytes());
            let request = request.unwrap();
            let terms = Terms { usages: vec![Usage::DigitalSignature, Usage::ServerAuth], validity: 1000..=2000 };
            let issued = authority.sign(&request, &terms).unwrap();

            let (_, block) = parse_x509_pem(issued.as_bytes()).unwrap();
            let certificate = block.parse_x509().unwrap();
            certificate.verify_signature(Some(root.parse_x509().unwrap().public_key())).unwrap();
            assert_eq!(certificate.public_key().subject_public_key.as_ref(), key.public_key_raw());
            assert_eq!(certificate.subject().as_raw(), request.subject);
            assert_eq!(certificate.subject_alternative_name().unwrap().unwrap().value.general_names.len(), 2);
            assert!(!certificate.is_ca());
            assert_eq!(certificate.key_usage().unwrap().unwrap().value.to_string(), "Digital Signature");
            assert_eq!(expiry(issued.as_bytes()), Some(2000));
        }
    }
}
