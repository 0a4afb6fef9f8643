//! A translated program does what it does bare, or is stopped with the reason.

use std::path::Path;

use contend_lab::{Hazard, Job, Observation, Program, Workbench};
use libc::{SIGCONT, SIGKILL, SIGSTOP};
use libtest_mimic::Trial;

use crate::suite::{bench, trials};

/// The programs that tests drive. All others in the directory must behave as they do bare.
const DRIVEN: [&str; 4] = ["known_", "counts_its_cores", "jumps_far", "works_when_told"];

pub fn all() -> Vec<Trial> {
    let mut all = trials![
        python_computes_alike if "test -x /usr/bin/python3",
        sqlite_answers_alike if "command -v sqlite3",
        git_commits_alike if "command -v git",
        xz_compresses_alike if "command -v xz",
        node_computes_alike if "command -v node",
        rustc_compiles_alike if "command -v rustc",
        the_program_sees_the_emulated_cores,
        an_instruction_that_cannot_be_translated_is_named,
        a_killed_recorder_leaves_the_program_to_finish,
        a_stopped_recorder_leaves_the_program_to_finish,
    ];
    let programs = Program::all_in("translation").expect("the programs");
    for program in programs.into_iter().filter(|program| !DRIVEN.iter().any(|name| program.name.starts_with(name))) {
        let contend = Path::new(env!("CARGO_BIN_EXE_contend"));
        all.push(Trial::test(program.name.clone(), move || {
            Ok(Hazard::new(program).check_observed(contend, Observation::Caches)?)
        }));
    }
    all
}

fn prints_alike(script: &str) {
    let bench = bench(&[]);
    std::fs::write(bench.path("script"), script).unwrap();
    let bare = bench.run("sh -e script").exited(0);
    assert!(!bare.stdout.is_empty());
    assert_eq!(bench.run("contend cache -- sh -e script").exited(0).stdout, bare.stdout);
    assert!(!bench.details("contend.trace").contains("untranslated"));
}

fn python_computes_alike() {
    prints_alike(
        r#"/usr/bin/python3 -c '
import concurrent.futures, hashlib, subprocess
digest = lambda n: hashlib.sha256(str(3 ** n).encode()).hexdigest()
print(list(concurrent.futures.ThreadPoolExecutor(3).map(digest, range(2000, 2009))), subprocess.call("false"))'"#,
    );
}

fn sqlite_answers_alike() {
    prints_alike(
        "sqlite3 :memory: 'create table t as select value * 7919 % 1000 as k from generate_series(1, 5000);
         create index i on t(k); select count(*), sum(a.k) from t a join t b using (k)'",
    );
}

fn git_commits_alike() {
    prints_alike(
        "rm -rf r; git init -q r; cd r; seq 9999 >f; git add f; git -c user.name=n -c user.email=e commit -qm m
         git repack -adq; git rev-parse 'HEAD^{tree}'",
    );
}

fn xz_compresses_alike() {
    prints_alike("seq 30000 | xz -T2 --block-size=50000 -1 | cksum");
}

fn node_computes_alike() {
    prints_alike(
        "node -e 'let s = 0; for (let i = 0; i < 3e6; i++) s = (s * 31 + [i, s].length + i) % 1000003; console.log(s)'",
    );
}

fn rustc_compiles_alike() {
    let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
    prints_alike(&format!("echo 'pub fn f(x: u32) -> u32 {{ x * x }}' | {rustc:?} - --crate-type=lib --emit=asm -o -"));
}

fn the_program_sees_the_emulated_cores() {
    let bench = bench(&["translation/counts_its_cores"]);
    let seen = |cores| bench.run(&format!("contend cache --cores {cores} -- env ./counts_its_cores")).exited(0).stdout;
    assert_eq!([seen(1), seen(130)], ["1 1 1 on 0 0\n", "130 130 130 on 129 129\n"]);
}

fn an_instruction_that_cannot_be_translated_is_named() {
    let bench = bench(&["translation/jumps_far"]);
    let outcome = bench.run("contend cache -- ./jumps_far").exited(125);
    assert_eq!(outcome.said("48 cb").said("main").said("jumps_far.c:5").stdout, "");
}

fn finishes_after(signal: i32, bench: &Workbench) -> Job {
    let mut job = bench.start("contend cache -- ./works_when_told");
    job.expect("ready");
    job.signal(signal);
    job.send("\n");
    job.expect("done");
    job
}

fn a_killed_recorder_leaves_the_program_to_finish() {
    let bench = bench(&["translation/works_when_told"]);
    finishes_after(SIGKILL, &bench).wait().died_of(SIGKILL);
}

fn a_stopped_recorder_leaves_the_program_to_finish() {
    let bench = bench(&["translation/works_when_told"]);
    let job = finishes_after(SIGSTOP, &bench);
    job.signal(SIGCONT);
    job.wait().said("stood still");
}
