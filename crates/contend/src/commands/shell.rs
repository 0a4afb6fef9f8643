//! `completions` and `man`, which a package installs.

use clap::CommandFactory;

use crate::ending::Ending;
use crate::terminal::to_stdout;

/// Print a shell's completions for contend
#[derive(clap::Args)]
#[command(after_help = "Example: contend completions bash > ~/.local/share/bash-completion/completions/contend")]
pub struct Completions {
    shell: clap_complete::Shell,
}

/// Print the manual page
#[derive(clap::Args)]
#[command(after_help = "Example: contend man | man -l -")]
pub struct Man {}

fn print(text: &[u8]) -> Ending {
    to_stdout(&String::from_utf8_lossy(text));
    Ending::Code(0)
}

pub fn completions(Completions { shell }: Completions) -> Ending {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::arguments::Arguments::command(), "contend", &mut script);
    print(&script)
}

/// One page, with a section for each command.
pub fn man(_: Man) -> Ending {
    let mut contend = crate::arguments::Arguments::command().disable_help_subcommand(true);
    contend.build();
    let mut page = Vec::new();
    let mut write = || -> std::io::Result<()> {
        let front = clap_mangen::Man::new(contend.clone());
        front.render_title(&mut page)?;
        front.render_name_section(&mut page)?;
        front.render_synopsis_section(&mut page)?;
        for command in contend.get_subcommands().filter(|command| !command.is_hide_set()) {
            let (part, mut text) = (clap_mangen::Man::new(command.clone()), Vec::new());
            part.render_description_section(&mut text)?;
            part.render_synopsis_section(&mut text)?;
            part.render_options_section(&mut text)?;
            part.render_extra_section(&mut text)?;
            let text = String::from_utf8_lossy(&text).replace(".SH ", ".SS ").replace(".SS EXTRA", ".PP");
            page.extend(
                text.replace(".SS DESCRIPTION", &format!(".SH \"CONTEND {}\"", command.get_name().to_uppercase()))
                    .bytes(),
            );
        }
        Ok(())
    };
    write().expect("writing to memory cannot fail");
    print(&page)
}
