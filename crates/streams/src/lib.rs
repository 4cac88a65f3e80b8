//! The server side of exec, attach and port-forward, over WebSocket and SPDY.
//!
//! Both transports are reduced to the same thing, a set of channels with bounded queues, and the sessions are written
//! against that. Neither has flow control for single channels, so a full queue stops the whole connection.

mod channel;
mod command;
mod forward;
mod handshake;
pub mod proxying;
mod idle;
mod spdy;
mod websocket;

pub use command::{Process, Resize, Streams, TerminalSize, serve_command};
pub use forward::{Connect, serve_port_forward};

pub type Reader = Box<dyn tokio::io::AsyncRead + Send + Unpin>;
pub type Writer = Box<dyn tokio::io::AsyncWrite + Send + Unpin>;
