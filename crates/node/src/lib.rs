//! The pod lifecycle and the node API.
