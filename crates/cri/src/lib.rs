//! Pods and images in a runtime that speaks CRI v1, such as containerd or CRI-O.
//!
//! - `client` makes the calls, whose `messages` are declared by hand. `facts` is what the runtime says of itself.
//! - `runtime` implements the node's interface. It keeps a `sandbox` for each one that it has made or adopted.
//! - `requests` turns the node's wishes into CRI's, and `staging` makes files of those that CRI has no words for.
//! - `records` is what a later run needs to know, `exits` notices ends, and `logs` rotates.
//! - `presence` notices when the runtime itself has gone.
//! - `sessions`, `usage` and `images` do what their names say.

mod client;
mod exits;
mod facts;
mod images;
mod logs;
mod messages;
mod presence;
mod records;
mod requests;
mod runtime;
mod sandbox;
mod sessions;
mod staging;
mod usage;

pub use facts::Facts;
pub use images::CriImages;
pub use records::socket_in_use;
pub use runtime::{Cri, remove_all};

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> coracle_runtime::Result<T> + Send + 'static,
) -> coracle_runtime::Result<T> {
    anyhow::Context::context(tokio::task::spawn_blocking(work).await, "the work was cut short")?
}
