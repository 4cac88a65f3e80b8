//! TokenRequest, the body of a ServiceAccount's `token` subresource.

use coracle_api::authentication::TokenRequest;

use crate::check::{Checker, must};
use crate::strategy::{Profile, Strategy};

impl Strategy for TokenRequest {
    const PROFILE: Profile = Profile::QUESTION;

    fn set_defaults(&mut self) {
        self.spec.expiration_seconds.get_or_insert(3600);
    }

    fn validate(&self, at: &Checker) {
        at.field("spec.expirationSeconds").check(self.spec.expiration_seconds, |seconds| {
            must(seconds >= 600, "may not specify a duration less than 10 minutes")?;
            must(seconds <= 1 << 32, "may not specify a duration larger than 2^32 seconds")
        });
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::Described;

    use super::*;

    #[test]
    fn a_token_lasts_an_hour_by_default_and_ten_minutes_at_least() {
        let (strategy, mut request) = (crate::body_strategy(TokenRequest::TYPE), TokenRequest::default());
        strategy.set_defaults(&mut request);
        assert_eq!(request.spec.expiration_seconds, Some(3600));
        for (seconds, is_valid) in [(599, false), (600, true), (1 << 32, true), ((1 << 32) + 1, false)] {
            request.spec.expiration_seconds = Some(seconds);
            assert_eq!(strategy.validate_create(&request).is_ok(), is_valid, "{seconds}");
        }
    }
}
