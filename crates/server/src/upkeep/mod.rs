//! The objects that the server makes and looks after by itself.

mod namespaces;

use coracle_api::ApiError;
use coracle_client::Client;

/// Makes what must exist before the first request is answered.
pub async fn bootstrap(client: &Client) -> Result<(), ApiError> {
    namespaces::ensure(client).await
}
