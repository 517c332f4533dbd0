//! Cuts a response into objects as its chunks arrive.

mod chunks;
mod json_list;
mod list;
mod protobuf_list;
mod watch;

pub(crate) use chunks::KEPT_CAPACITY;
pub use list::{ListDecoder, ListMeta};
pub use watch::{EventType, WatchDecoder, WatchEvent};
