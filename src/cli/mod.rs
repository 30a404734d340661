//! The command line: parsing and printing. Each command is a module.

mod forecast;
mod offline;
pub mod output;
mod simulate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use output::Output;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    /// Replay a trace of demand on a virtual fleet
    Simulate(simulate::Args),
    /// Forecast demand from a trace of its history
    Forecast(forecast::Args),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let result = match cli.command {
        Command::Simulate(args) => simulate::run(args, cli.output),
        Command::Forecast(args) => forecast::run(args, cli.output),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
