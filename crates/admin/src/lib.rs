//! Reports for the people who run a cluster.
