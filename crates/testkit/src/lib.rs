//! Private namespaces and images for tests.
