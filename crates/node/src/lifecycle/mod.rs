//! What should happen to a pod, and what its status is. Nothing here does I/O or reads a clock.
//!
//! A [`View`] joins the pod, the runtime's sandboxes and the [`Memory`] of the pod's worker. [`plan`] turns it into
//! actions and [`status`] into a status. Whatever has to survive a restart of the node is read back from the runtime
//! and from the last status, never from the memory.

mod conditions;
mod eviction;
mod memory;
mod plan;
mod runs;
#[cfg(test)]
mod scenarios;
mod sizes;
mod status;
mod view;

pub use eviction::Eviction;
pub use memory::{Failure, Health, Launch, Memory, Notice, Outcome, ProbeFailure, Rejection, Step, VolumeState};
pub use plan::{Action, LEAST_GRACE, Stop, StopCause, plan};
pub use runs::recalled;
pub use sizes::{Allocation, ResizeRefusal, Size};
pub use status::{DEADLINE_MESSAGE, status};
pub use view::{View, container_spec};
