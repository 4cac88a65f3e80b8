//! The table of the Kubernetes API, and the types and codecs made from it.
