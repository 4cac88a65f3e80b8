//! The server side of exec, attach and port-forward, over WebSocket and SPDY.
//!
//! - `handshake` chooses between `websocket` and `spdy`. `command` and `forward` are the sessions.
//! - `client` is the calling side of SPDY, for a CRI runtime, and `proxying` passes connections on.
//! - A `feed` is a log or a watch over WebSocket.
//!
//! Both transports are reduced to the same thing, a set of channels with bounded queues, and the sessions are written
//! against that. Neither has flow control for single channels, so a full queue stops the whole connection.

mod channel;
mod client;
mod command;
mod feed;
mod forward;
mod handshake;
mod idle;
pub mod proxying;
pub mod shares;
mod spdy;
mod websocket;

pub use client::{join_command, join_port};
pub use command::{Process, Resize, Streams, TerminalSize, serve_command};
pub use feed::{Feed, serve_feed};
pub use forward::{Connect, serve_port_forward};

pub type Reader = Box<dyn tokio::io::AsyncRead + Send + Unpin>;
pub type Writer = Box<dyn tokio::io::AsyncWrite + Send + Unpin>;
