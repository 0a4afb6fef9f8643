//! The command line. Only this crate prints and exits.

mod arguments;
mod commands;
mod demo_program;
mod destination;
mod ending;
mod failure;
mod findings;
mod html;
mod json;
mod options;
mod progress;
mod recording;
mod samples;
mod table;
mod terminal;
mod text;

use clap::Parser;

use arguments::{Arguments, Command, Compare};
use ending::Ending;

fn main() {
    let arguments = Arguments::try_parse().unwrap_or_else(|error| {
        _ = error.print();
        let mut words = std::env::args_os().skip(1);
        let runs_a_program = words.next().is_some_and(|word| {
            ["run", "record", "demo", "cache", "stat"].iter().any(|name| word == *name)
                || (word == "requests" && words.any(|word| word == "--"))
        });
        Ending::Code(if error.use_stderr() && runs_a_program { failure::OWN_FAILURE } else { error.exit_code() }).exit()
    });
    let runs_a_program = matches!(
        arguments.command,
        Command::Run(_)
            | Command::Record(_)
            | Command::Demo(_)
            | Command::Cache(_)
            | Command::Stat(_)
            | Command::Compare(Compare { commands: true, .. })
    ) || matches!(&arguments.command, Command::Requests(requests) if requests.runs_a_program());
    let result = match arguments.command {
        Command::Run(run) => commands::run::run(run),
        Command::Record(record) => commands::run::record(record),
        Command::Demo(demo) => commands::run::demo(demo),
        Command::Report(report) => commands::report::run(report),
        Command::Compare(compare) => commands::compare::compare(compare),
        Command::Threads(arguments) => commands::threads::run(arguments),
        Command::Events(arguments) => commands::events::run(arguments),
        Command::Requests(arguments) => commands::requests::run(arguments),
        Command::Export(arguments) => commands::export::run(arguments),
        Command::Import(arguments) => commands::import::run(arguments),
        Command::Cache(arguments) => commands::cache::run(arguments),
        Command::Stat(arguments) => commands::stat::run(arguments),
        Command::Estimate(arguments) => commands::estimate::run(arguments),
        Command::Doctor(doctor) => commands::doctor::run(doctor),
        Command::Header(arguments) => Ok(commands::header::run(arguments)),
        Command::Completions(arguments) => Ok(commands::shell::completions(arguments)),
        Command::Man(arguments) => Ok(commands::shell::man(arguments)),
        Command::DemoProgram => {
            demo_program::run();
            Ok(Ending::Code(0))
        }
    };
    result
        .unwrap_or_else(|failure| {
            terminal::to_stderr(&format!("contend: {}\n", text::printable(&failure.to_string())));
            Ending::Code(failure.exit_code(runs_a_program))
        })
        .exit()
}
