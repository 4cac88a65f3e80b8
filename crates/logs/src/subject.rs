//! What stands for a span where work is brief and seldom logs: its fields are only made for a line.

use std::sync::Arc;

use tokio::task::futures::TaskLocalFuture;

pub trait Subject: Send + Sync {
    fn describe(&self, field: &mut dyn FnMut(&'static str, &str));
}

pub type About<F> = TaskLocalFuture<Option<Arc<dyn Subject>>, F>;

tokio::task_local! {
    static CURRENT: Option<Arc<dyn Subject>>;
}

/// Every line that `work` logs has the subject's fields.
pub fn about<F: Future>(subject: Option<Arc<dyn Subject>>, work: F) -> About<F> {
    CURRENT.scope(subject, work)
}

/// The same for work that does not wait.
pub fn about_now(subject: Arc<dyn Subject>, work: impl FnOnce()) {
    CURRENT.sync_scope(Some(subject), work);
}

pub fn subject() -> Option<Arc<dyn Subject>> {
    CURRENT.try_with(Clone::clone).ok().flatten()
}
