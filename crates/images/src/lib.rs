//! Container images: pulled, imported and unpacked.
