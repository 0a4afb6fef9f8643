//! The command line. Only this crate prints and exits.

mod arguments;
mod commands;
mod demo_program;
mod ending;
mod failure;
mod json;
mod recording;
mod terminal;
mod text;

use clap::Parser;

use arguments::{Arguments, Command, Compare};
use ending::Ending;

fn main() {
    let arguments = Arguments::try_parse().unwrap_or_else(|error| {
        _ = error.print();
        let runs_a_program =
            std::env::args_os().nth(1).is_some_and(|word| word == "run" || word == "record" || word == "demo");
        Ending::Code(if error.use_stderr() && runs_a_program { failure::OWN_FAILURE } else { error.exit_code() }).exit()
    });
    let runs_a_program = matches!(
        arguments.command,
        Command::Run(_) | Command::Record(_) | Command::Demo(_) | Command::Compare(Compare { commands: true, .. })
    );
    let result = match arguments.command {
        Command::Run(run) => commands::run::run(run),
        Command::Record(record) => commands::run::record(record),
        Command::Demo(demo) => commands::run::demo(demo),
        Command::Report(report) => commands::report::report(report),
        Command::Compare(compare) => commands::compare::compare(compare),
        Command::Doctor(doctor) => commands::doctor::doctor(doctor),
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
