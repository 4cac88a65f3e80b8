use std::path::Path;

use rcgen::KeyPair;

use crate::authority::generate_key;
use crate::{Authority, Error, TokenKey, files};

/// The keys that make a cluster the same cluster after a restart.
#[derive(Debug)]
pub struct Keys {
    pub authority: Authority,
    /// Vouches for the server when it names a user to an aggregated API server. It is apart from `authority`, so that
    /// no user's certificate can do the same.
    pub front_proxy: Authority,
    pub tokens: TokenKey,
}

impl Keys {
    /// Reads `sa.key`, and `.crt` and `.key` of `ca` and `front-proxy-ca`, in `folder`, and makes those that do not exist yet.
    ///
    /// A file that exists is never replaced, since that would lock out everyone who holds a credential. The caller
    /// keeps other processes out of the folder.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        files::create_folder(folder)?;
        let token_path = folder.join("sa.key");
        let tokens = TokenKey::new(&open_key(&token_path)?).map_err(|cause| Error::damaged(&token_path, cause))?;
        Ok(Self {
            authority: open_authority(folder, "ca")?,
            front_proxy: open_authority(folder, "front-proxy-ca")?,
            tokens,
        })
    }

    /// Makes keys that are kept nowhere.
    pub fn generate() -> Result<Self, Error> {
        Ok(Self {
            authority: Authority::generate()?,
            front_proxy: Authority::generate()?,
            tokens: TokenKey::new(&generate_key()?)?,
        })
    }
}

/// The key is written first, so a start that is cut short leaves at worst a key, for which the next makes a certificate.
fn open_authority(folder: &Path, name: &str) -> Result<Authority, Error> {
    let (certificate_path, key_path) = (folder.join(format!("{name}.crt")), folder.join(format!("{name}.key")));
    if let Some(certificate) = files::read_if_present(&certificate_path)? {
        let key = parse_key(&key_path, &files::read(&key_path)?)?;
        return Authority::new(certificate, key).map_err(|cause| Error::damaged(&certificate_path, cause));
    }
    let authority = Authority::self_signed(&format!("coracle-{name}"), open_key(&key_path)?)?;
    files::write(&certificate_path, authority.certificate_pem())?;
    Ok(authority)
}

fn open_key(path: &Path) -> Result<KeyPair, Error> {
    if let Some(pem) = files::read_if_present(path)? {
        return parse_key(path, &pem);
    }
    let key = generate_key()?;
    files::write(path, &key.serialize_pem())?;
    Ok(key)
}

fn parse_key(path: &Path, pem: &str) -> Result<KeyPair, Error> {
    KeyPair::from_pem(pem).map_err(|_| Error::damaged(path, "it holds no PKCS #8 private key in PEM form"))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::key_files::NAMES as FILES;

    #[test]
    fn keys_are_made_once_and_kept_private() {
        let data = tempfile::tempdir().unwrap();
        let folder = data.path().join("pki");
        let (first, second) = (Keys::open(&folder).unwrap(), Keys::open(&folder).unwrap());
        assert_eq!(first.authority.certificate_pem(), second.authority.certificate_pem());
        assert_eq!(first.tokens.jwks(), second.tokens.jwks());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), FILES.len());
        for name in FILES {
            assert_eq!(fs::metadata(folder.join(name)).unwrap().permissions().mode() & 0o777, 0o600, "{name}");
        }
    }

    #[test]
    fn a_damaged_file_is_named_and_left_alone() {
        for name in FILES {
            let folder = tempfile::tempdir().unwrap();
            Keys::open(folder.path()).unwrap();
            let path = folder.path().join(name);
            let half = fs::read(&path).unwrap()[..100].to_vec();
            fs::write(&path, &half).unwrap();
            let error = Keys::open(folder.path()).unwrap_err().to_string();
            assert!(error.contains(&format!("{name} is damaged")), "{error}");
            assert_eq!(fs::read(&path).unwrap(), half);
        }
    }

    #[test]
    fn a_certificate_without_its_own_key_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        Keys::open(folder.path()).unwrap();
        let key = folder.path().join("ca.key");
        fs::copy(folder.path().join("sa.key"), &key).unwrap();
        assert!(Keys::open(folder.path()).unwrap_err().to_string().contains("another key"));
        fs::remove_file(&key).unwrap();
        assert!(Keys::open(folder.path()).unwrap_err().to_string().contains("ca.key"));
        assert!(!key.exists());
    }

    #[test]
    fn a_folder_without_a_front_proxy_gets_one_and_keeps_its_other_keys() {
        let folder = tempfile::tempdir().unwrap();
        let first = Keys::open(folder.path()).unwrap();
        FILES[2..4].iter().for_each(|name| fs::remove_file(folder.path().join(name)).unwrap());
        let second = Keys::open(folder.path()).unwrap();
        assert_eq!(first.authority.certificate_pem(), second.authority.certificate_pem());
        assert_ne!(first.front_proxy.certificate_pem(), second.front_proxy.certificate_pem());
    }

    #[test]
    fn a_start_that_was_cut_short_is_completed() {
        let folder = tempfile::tempdir().unwrap();
        Keys::open(folder.path()).unwrap();
        let key = fs::read(folder.path().join("ca.key")).unwrap();
        fs::remove_file(folder.path().join("ca.crt")).unwrap();
        Keys::open(folder.path()).unwrap();
        assert_eq!(fs::read(folder.path().join("ca.key")).unwrap(), key);
        assert!(folder.path().join("ca.crt").exists());
    }
}
