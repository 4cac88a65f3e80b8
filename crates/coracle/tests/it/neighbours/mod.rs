//! One pod, client, registry or fault goes wrong, and the rest of the cluster goes on.

mod crowds;
mod greedy_pods;
mod panics;
mod registries;
