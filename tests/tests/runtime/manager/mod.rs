//! The manager: its lifecycle, leader election, and all that it shows of itself.

mod command_line;
mod election;
mod events;
mod failover;
mod go;
mod handover;
mod journal;
mod lifecycle;
mod metrics;
mod probes;
mod process;
mod prometheus;
mod status;
