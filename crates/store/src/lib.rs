//! The revisioned object store.
