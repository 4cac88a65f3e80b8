//! The API client, with informers and a work queue.
