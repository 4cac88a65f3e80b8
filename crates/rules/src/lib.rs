//! What several parts of the cluster must agree on.
