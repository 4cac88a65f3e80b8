//! Images.

use super::*;

#[derive(Clone, PartialEq, Message)]
pub struct ImageSpec {
    #[prost(string, tag = "1")]
    pub image: String,
    #[prost(string, tag = "18")]
    pub user_specified_image: String,
}

/// For a status, a pull or a removal. Only a pull has `login`.
#[derive(Clone, PartialEq, Message)]
pub struct ImageRequest {
    #[prost(message, optional, tag = "1")]
    pub image: Option<ImageSpec>,
    #[prost(message, optional, tag = "2")]
    pub login: Option<Login>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Login {
    #[prost(string, tag = "1")]
    pub username: String,
    #[prost(string, tag = "2")]
    pub password: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ImageReport {
    #[prost(message, optional, tag = "1")]
    pub image: Option<StoredImage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StoredImages {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<StoredImage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StoredImage {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, repeated, tag = "2")]
    pub repo_tags: Vec<String>,
    #[prost(string, repeated, tag = "3")]
    pub repo_digests: Vec<String>,
    #[prost(uint64, tag = "4")]
    pub size: u64,
    #[prost(message, optional, tag = "5")]
    pub uid: Option<Number>,
    #[prost(string, tag = "6")]
    pub username: String,
    #[prost(bool, tag = "8")]
    pub pinned: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ImageDisks {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<DiskStats>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DiskStats {
    #[prost(message, optional, tag = "2")]
    pub disk: Option<Disk>,
    #[prost(message, optional, tag = "3")]
    pub used_bytes: Option<Number>,
    #[prost(message, optional, tag = "4")]
    pub inodes_used: Option<Number>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Disk {
    #[prost(string, tag = "1")]
    pub mount_point: String,
}
