//! Keeping a panic in a user's code from taking down the task that called it.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use futures::FutureExt;

/// Calls `work`, and gives the message if it panics.
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(AssertUnwindSafe(work)).map_err(message)
}

/// Awaits `work`, and gives the message if it panics.
pub(crate) fn contain_async<T>(
    work: impl Future<Output = T>,
) -> impl Future<Output = Result<T, String>> {
    AssertUnwindSafe(work).catch_unwind().map(|result| result.map_err(message))
}

fn message(payload: Box<dyn Any + Send>) -> String {
    let text = payload.downcast_ref::<&str>().copied();
    let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    format!("panic: {}", text.unwrap_or("no message"))
}
