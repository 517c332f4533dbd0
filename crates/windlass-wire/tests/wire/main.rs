//! The crate's behaviour through its public interface. One binary, so that it links once.

mod coverage;
mod decoding;
mod errors;
mod fixtures;
mod framing;
mod limits;
mod scanning;
mod support;
