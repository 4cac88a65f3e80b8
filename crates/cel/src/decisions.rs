//! How an evaluation, which cannot wait, gets answers from an authorizer, which may have to.

use std::cell::RefCell;

use coracle_api::authorization::{SubjectAccessReviewSpec, SubjectAccessReviewStatus};

use crate::EvalError;
use crate::error::Outcome;

/// What the authorizer has answered so far.
#[derive(Default)]
pub struct Decisions {
    answers: Vec<(SubjectAccessReviewSpec, SubjectAccessReviewStatus)>,
    open: RefCell<Option<SubjectAccessReviewSpec>>,
}

impl Decisions {
    /// A new question ends the evaluation, which [`settle`] then repeats.
    pub(crate) fn answer(&self, question: SubjectAccessReviewSpec) -> Outcome<SubjectAccessReviewStatus> {
        let known = self.answers.iter().find(|(asked, _)| *asked == question);
        known.map(|(_, answer)| answer.clone()).ok_or_else(|| {
            self.open.borrow_mut().get_or_insert(question);
            EvalError::OutOfBudget
        })
    }
}

/// Repeats `evaluate` until it raises no new question. The price of a question bounds how often that can be.
pub async fn settle<T, Answer: Future<Output = SubjectAccessReviewStatus>>(
    mut evaluate: impl FnMut(&Decisions) -> T,
    mut ask: impl FnMut(SubjectAccessReviewSpec) -> Answer,
) -> T {
    let mut decisions = Decisions::default();
    loop {
        let question = match (evaluate(&decisions), decisions.open.get_mut().take()) {
            (outcome, None) => return outcome,
            (_, Some(question)) => question,
        };
        let answer = ask(question.clone()).await;
        decisions.answers.push((question, answer));
    }
}
