//! The `windlass` command.

mod add;
mod dev;
mod names;
mod new;
mod project;
mod source;
mod template;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Starts, extends and runs Kubernetes operators that use Windlass
#[derive(Parser)]
#[command(name = "windlass", version)]
enum Command {
    /// Make a project with one kind, its controller and their tests
    New(new::New),
    /// Add to the project that this folder is in
    #[command(subcommand)]
    Add(Addition),
    /// Run the project on a throwaway control plane, and again after each change
    Dev(dev::Dev),
}

#[derive(Subcommand)]
enum Addition {
    /// A kind with its controller, or another version of a kind with its conversion
    Api(add::Api),
    /// A defaulting and a validating webhook for a kind
    Webhook(add::Webhook),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::New(new) => new.run(),
        Command::Add(Addition::Api(api)) => api.run(),
        Command::Add(Addition::Webhook(webhook)) => webhook.run(),
        Command::Dev(dev) => dev.run(),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
