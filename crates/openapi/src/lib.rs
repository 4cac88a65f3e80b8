//! OpenAPI and discovery documents.
