//! The pod network, Services and DNS.
