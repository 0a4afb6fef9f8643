//! Every program in `programs/hazards` must behave under Contend exactly as it does bare.

use contend_lab::{Error, Hazard, Observation};
use libtest_mimic::{Arguments, Trial};
use std::path::Path;
use std::process::ExitCode;

const MODES: [(&str, Option<Observation>); 4] = [
    ("bare", None),
    ("run", Some(Observation::Default)),
    ("probe_all", Some(Observation::EveryCall)),
    ("cache", Some(Observation::Caches)),
];

fn trials(hazard: Hazard) -> [Trial; 4] {
    let unmet = hazard.program.unmet_need().map(|need| format!("needs `{need}`"));
    MODES.map(|(mode, observation)| {
        let (name, hazard) = (format!("{}::{mode}", hazard.program.name), hazard.clone());
        let check = move || match observation {
            None => Ok(hazard.check_bare()?),
            Some(observation) => Ok(hazard.check_observed(Path::new(env!("CARGO_BIN_EXE_contend")), observation)?),
        };
        Trial::test(name, check).with_ignored_flag(unmet.is_some()).with_kind(unmet.clone().unwrap_or_default())
    })
}

fn main() -> Result<ExitCode, Error> {
    let mut arguments = Arguments::from_args();
    // A hazard needs two cores, or its threads are never patched while they run.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    arguments.test_threads.get_or_insert((cores / 2).max(1));
    Ok(libtest_mimic::run(&arguments, Hazard::all()?.into_iter().flat_map(trials).collect()).exit_code())
}
