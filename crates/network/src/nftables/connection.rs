//! The bits of what the kernel tracks of a connection.

// Of `Field::ConnectionState`.
pub const INVALID: u32 = 1;
pub const ESTABLISHED_OR_RELATED: u32 = 2 | 4;
pub const NEW: u32 = 8;
pub const UNTRACKED: u32 = 1 << 6;

/// Of `Field::ConnectionStatus`.
pub const DESTINATION_TRANSLATED: u32 = 1 << 5;
