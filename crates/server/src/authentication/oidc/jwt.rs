//! JSON Web Tokens of other issuers, and the keys that verify them.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use serde::Deserialize;
use serde_json::Value;

/// A token whose signature has not been checked.
pub struct Jwt<'a> {
    header: Header,
    pub claims: Value,
    message: &'a str,
    signature: Vec<u8>,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    /// Extensions that must be understood, as none are.
    crit: Option<Value>,
}

/// A JSON Web Key. One of a type that is not known verifies nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Key {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    r#use: Option<String>,
    crv: String,
    x: String,
    y: String,
    n: String,
    e: String,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Option<Self> {
        let (message, signature) = token.rsplit_once('.')?;
        let (header, claims) = message.split_once('.')?;
        let header = serde_json::from_slice(&decode(header)?).ok().filter(|it: &Header| it.crit.is_none())?;
        Some(Self {
            header,
            claims: serde_json::from_slice(&decode(claims)?).ok()?,
            message,
            signature: decode(signature)?,
        })
    }

    pub fn is_signed_by(&self, key: &Key) -> bool {
        let fits = self.header.kid.as_ref().is_none_or(|id| key.kid.as_ref() == Some(id))
            && key.alg.as_ref().is_none_or(|only| *only == self.header.alg)
            && key.r#use.as_ref().is_none_or(|only| only == "sig");
        fits && self.verify(key).is_some()
    }

    /// The token picks only among the algorithms of the key's own type, so never `none` or a shared secret.
    fn verify(&self, key: &Key) -> Option<()> {
        let (message, signed) = (self.message.as_bytes(), &self.signature);
        let rsa = |scheme| {
            // Some providers write the modulus as a signed number, with a zero in front.
            let n = Vec::from_iter(decode(&key.n)?.into_iter().skip_while(|byte| *byte == 0));
            RsaPublicKeyComponents { n, e: decode(&key.e)? }.verify(scheme, message, signed).ok()
        };
        let curve = |scheme| {
            const UNCOMPRESSED: u8 = 4;
            let point = [vec![UNCOMPRESSED], decode(&key.x)?, decode(&key.y)?].concat();
            UnparsedPublicKey::new(scheme, point).verify(message, signed).ok()
        };
        match (&*key.kty, &*key.crv, &*self.header.alg) {
            ("RSA", _, "RS256") => rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            ("RSA", _, "RS384") => rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
            ("RSA", _, "RS512") => rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
            ("RSA", _, "PS256") => rsa(&signature::RSA_PSS_2048_8192_SHA256),
            ("RSA", _, "PS384") => rsa(&signature::RSA_PSS_2048_8192_SHA384),
            ("RSA", _, "PS512") => rsa(&signature::RSA_PSS_2048_8192_SHA512),
            ("EC", "P-256", "ES256") => curve(&signature::ECDSA_P256_SHA256_FIXED),
            ("EC", "P-384", "ES384") => curve(&signature::ECDSA_P384_SHA384_FIXED),
            _ => None,
        }
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text.trim_end_matches('=')).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Made with `openssl dgst -sha256 -sign`, over `{"alg":"RS256"}` and `{"sub":"ann"}`.
    const MODULUS: &str = "\
        oGegR7jM3ZQ6N_LBQASU5ixelHFqdBQsFyCf-K7WEuJjE_Nsdh_XWeW_FlU7iJju7fAwfVLMhMkDnYPZ87d-WeIgL3axSn5NeRUp\
        WxOnzOBq6h2U8f2BYnnRgnE48bcnhG9bMtCb5xF5TBbqmsTOtQK7cOwXQjYQkYyVpDhz3zz7gLTl4Ddd-496MgxWT-4LFYR3XvSe\
        WwZ-BP1ntrsThjG2-OEqUe7Rbe5-XgY27yGichnQKa3OZohtstt_oBU9E1uKtSpJvhHdpY7NCp2DYlAiaO9254yCrQaLR7Jl36oM\
        2aeTFMRCU_gqC06Q_KZEdUa-HsrZF0KUNiBXXNLY7Q";
    const SIGNATURE: &str = "\
        HzT__fIgJ1Le1CyzMoBRFibfzgVEVNgVcd7s-KjLWH2gbOAAMhkX_pyWmzqlJ9jBalZtARDkdZsbXv-iTDcXmFFZu9yjprIOjIaE\
        wn1LuqfF4i01VQyADb1B9QKODT3L3qDI2koRYUCTA7g9pKIlaV-_SLz0ca8BC_mjbYNmtmwCpD0eUtRhAkDJ5Mc_xMmSCkWeVi3q\
        mA9lp80u1snwfPtLc7PaekXIfQIPgZNJpdfZcz_eGeo4eCHer6_fu9NO0A0kdP0iPEVDlYVJF-cT7D-UbSL5zP-TEOcjaKH0eeIh\
        j5BIJFMrzNB96ZQ9A5uv7ua6Ix_BlLghPNFHG2AHkw";

    #[test]
    fn only_the_signed_text_passes_and_only_by_the_keys_own_algorithm() {
        let passes = |algorithm: &str, subject: &str, signature: &str, usage: &str| {
            let key = serde_json::from_value(json!({"kty": "RSA", "n": MODULUS, "e": "AQAB", "use": usage})).unwrap();
            let [header, claims] =
                [json!({"alg": algorithm}), json!({"sub": subject})].map(|it| BASE64.encode(it.to_string()));
            Jwt::parse(&format!("{header}.{claims}.{signature}")).unwrap().is_signed_by(&key)
        };
        assert!(passes("RS256", "ann", SIGNATURE, "sig"));
        assert!(!passes("RS256", "ann", SIGNATURE, "enc"));
        assert!(!passes("RS256", "root", SIGNATURE, "sig"));
        assert!(!passes("HS256", "ann", SIGNATURE, "sig"));
        assert!(!passes("none", "ann", "", "sig"));
    }
}
