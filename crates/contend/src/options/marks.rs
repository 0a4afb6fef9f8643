//! The options for markers and user-level tasks.

use contend_record::MarkOptions;

#[derive(clap::Args)]
pub struct Marks {
    /// Start with these groups of markers switched off
    #[arg(long, value_name = "GROUP,...", value_delimiter = ',')]
    groups_off: Vec<String>,
    /// Count nothing until the program's first start marker
    #[arg(long)]
    start_paused: bool,
    /// Do not follow tokio's tasks, fibers or OpenMP tasks
    #[arg(long)]
    no_tasks: bool,
}

impl Marks {
    pub fn resolve(self) -> MarkOptions {
        let groups_off = self.groups_off.iter().map(|group| group.trim().to_owned()).collect();
        MarkOptions { groups_off, starts_paused: self.start_paused, ignores_schedulers: self.no_tasks }
    }
}
