//! The proxy's listener, and the faults that hit whole connections.

use std::collections::HashMap;
use std::fmt;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;

use crate::port::Port;

/// Connections are numbered as they are accepted, so "those open now" is "those below this number".
pub(super) struct Network {
    pub(super) port: Port,
    runtime: Handle,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    listener: Option<TcpListener>,
    accepted: usize,
    cut_below: usize,
    outages: Vec<Kind>,
    /// Tasks to tell of a change, each under the number of its connection.
    waiting: HashMap<usize, Waker>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    FrozenBelow(usize),
    Refused,
}

/// The key in `waiting` of the task that accepts.
const ACCEPTOR: usize = usize::MAX;

impl Network {
    pub(super) fn listen(port: Port) -> io::Result<Arc<Self>> {
        let network = Self { port, runtime: Handle::current(), state: Mutex::default() };
        network.state.lock().listener = Some(network.bind()?);
        Ok(Arc::new(network))
    }

    fn bind(&self) -> io::Result<TcpListener> {
        let _runtime = self.runtime.enter();
        let listener = std::net::TcpListener::bind(self.port.address())?;
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener)
    }

    pub(super) fn accepted(&self) -> usize {
        self.state.lock().accepted
    }

    /// The next connection, with its number.
    pub(super) async fn accept(&self) -> io::Result<(usize, TcpStream)> {
        poll_fn(|cx| {
            let mut state = self.state.lock();
            state.waiting.insert(ACCEPTOR, cx.waker().clone());
            let Some(listener) = &state.listener else { return Poll::Pending };
            listener.poll_accept(cx).map_ok(|(stream, _)| {
                state.accepted += 1;
                (state.accepted - 1, stream)
            })
        })
        .await
    }

    /// Drives `connection` until it ends or is cut. While it is frozen it is simply not polled, so
    /// its socket stays open and not a byte is read or written, pings included.
    pub(super) async fn drive(&self, number: usize, connection: impl Future) {
        let mut connection = pin!(connection);
        poll_fn(|cx| {
            let mut state = self.state.lock();
            if number < state.cut_below {
                return Poll::Ready(());
            }
            state.waiting.insert(number, cx.waker().clone());
            if state.outages.iter().any(|kind| matches!(kind, Kind::FrozenBelow(n) if number < *n))
            {
                return Poll::Pending;
            }
            drop(state);
            connection.as_mut().poll(cx).map(drop)
        })
        .await;
        self.state.lock().waiting.remove(&number);
    }

    pub(super) fn cut(&self) {
        self.change(|state| state.cut_below = state.accepted);
    }

    pub(super) fn begin(self: &Arc<Self>, kind: Kind) -> Outage {
        self.change(|state| {
            state.outages.push(kind);
            if kind == Kind::Refused {
                state.listener = None;
            }
        });
        Outage { network: Arc::downgrade(self), kind }
    }

    fn end(&self, kind: Kind) {
        self.change(|state| {
            if let Some(index) = state.outages.iter().position(|found| *found == kind) {
                state.outages.remove(index);
            }
            if state.listener.is_none() && !state.outages.contains(&Kind::Refused) {
                // The port is reserved, so this fails only when the runtime is shutting down.
                state.listener = self.bind().ok();
            }
        });
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        state.waiting.drain().for_each(|(_, task)| task.wake());
    }
}

/// A fault of a [`Proxy`](crate::Proxy)'s network. It ends when this is dropped.
#[must_use = "the outage ends when it is dropped: bind it to a name such as `_outage`"]
pub struct Outage {
    network: Weak<Network>,
    kind: Kind,
}

impl fmt::Debug for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outage").field("kind", &self.kind).finish_non_exhaustive()
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        if let Some(network) = self.network.upgrade() {
            network.end(self.kind);
        }
    }
}
