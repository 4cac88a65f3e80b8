//! Exec, attach and port-forward over WebSocket and SPDY.
