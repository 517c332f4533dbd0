//! Loopback ports that stay ours while their server is down.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use crate::error::{Error, Result};

/// Below the ephemeral ranges of Linux and macOS, so that no outgoing connection takes one.
const PORTS: Range<u16> = 20_000..30_000;

/// A TCP port that no other test process will pick.
///
/// The claim is the UDP port of the same number: it is exclusive across processes, leaves the TCP
/// port free for the server, and ends with this process.
pub(crate) struct Port {
    address: SocketAddr,
    _claim: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> Result<Self> {
        let mut last_error = String::new();
        for _ in 0..100 {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(PORTS)));
            let claim = UdpSocket::bind(address);
            match claim.and_then(|claim| TcpListener::bind(address).map(|_| claim)) {
                Ok(claim) => return Ok(Self { address, _claim: claim }),
                Err(error) => last_error = error.to_string(),
            }
        }
        Err(Error::new(format!("find a free loopback port: {last_error}")))
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }
}
