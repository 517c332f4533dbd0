//! What a real API server sends as protobuf must read just like what it sends as JSON.

mod kinds;
mod responses;
mod server;
