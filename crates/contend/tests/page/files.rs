//! What a page may hold and where it may be written. These need no browser.

use std::fs;

use contend_lab::Workbench;
use contend_trace::{Definition, SourceFrame, source};
use libtest_mimic::Trial;

use crate::nonsense;
use crate::recordings::{contended_lock, save};
use crate::script::MS;
use crate::suite::{KERNEL_RECORDS, bench, trials};

pub fn all() -> Vec<Trial> {
    trials![
        source_is_shown_only_while_it_is_what_was_built if KERNEL_RECORDS,
        a_recording_cannot_draw_in_a_file_that_its_maker_did_not_have,
        a_page_overwrites_nothing_else,
        senseless_recordings_give_a_page_and_break_no_command,
    ]
}

fn page(bench: &Workbench, options: &str) -> String {
    bench.run(&format!("contend report --html page.html {options}")).exited(0);
    fs::read_to_string(bench.path("page.html")).unwrap()
}

const PROGRAM: &str = "#include <pthread.h>
#include <unistd.h>
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static void *work(void *nothing) {
    for (int turn = 0; turn < 40; turn++) {
        pthread_mutex_lock(&gate); // the-marked-line
        usleep(5000);
        pthread_mutex_unlock(&gate);
        usleep(200);
    }
    return nothing;
}
int main(void) {
    pthread_t threads[3];
    for (int index = 0; index < 3; index++) pthread_create(&threads[index], 0, work, 0);
    for (int index = 0; index < 3; index++) pthread_join(threads[index], 0);
}
";

fn source_is_shown_only_while_it_is_what_was_built() {
    let (bench, has_source) = (bench(&[]), |page: String| page.contains("the-marked-line"));
    let write = |text: &str| fs::write(bench.path("gate.c"), text).unwrap();
    write(PROGRAM);
    bench.run("cc -O1 -g gate.c -o gate -pthread").exited(0);
    bench.run("contend run --html page.html -- ./gate").exited(0).said("It embeds source lines");
    assert!(page(&bench, "").contains("This page embeds lines") && has_source(page(&bench, "")));
    assert!(!has_source(page(&bench, "--no-source")));
    write(&format!("\n{PROGRAM}"));
    assert!(page(&bench, "").contains("has changed since the recording") && !has_source(page(&bench, "")));
    write(PROGRAM);
    assert!(has_source(page(&bench, "")));
    write(&format!("\n{PROGRAM}"));
    bench.run("contend record -- ./gate").exited(0);
    assert!(page(&bench, "").contains("newer than the build") && !has_source(page(&bench, "")));
}

fn a_recording_cannot_draw_in_a_file_that_its_maker_did_not_have() {
    let bench = bench(&[]);
    let path = |name: &str| bench.path(name).to_string_lossy().into_owned();
    [("own.c", "private-words"), ("notes.txt", "private-words"), ("guess.c", "other words")]
        .iter()
        .for_each(|(name, text)| fs::write(path(name), text).unwrap());
    std::os::unix::fs::symlink(path("notes.txt"), path("link.c")).unwrap();
    bench.run("mkfifo pipe.c").exited(0);
    let is_shown = |name: &str, fingerprint_of: Option<&str>| {
        let mut script = contended_lock(2 * MS, "refill");
        let frame = SourceFrame { function: Some("take".into()), file: Some(path(name)), line: Some(1) };
        let location = script.location("take");
        script.define(Definition::Symbol(location, vec![frame]));
        fingerprint_of
            .into_iter()
            .for_each(|other| script.define(Definition::Source(path(name), source::read(&path(other)).unwrap().1)));
        save(script.items(), &bench.path("contend.trace"));
        page(&bench, "").contains("private-words")
    };
    assert!(is_shown("own.c", Some("own.c")));
    assert!(!is_shown("own.c", None) && !is_shown("own.c", Some("guess.c")));
    assert!(["notes.txt", "link.c", "pipe.c"].iter().all(|name| !is_shown(name, Some("own.c"))));
}

fn a_page_overwrites_nothing_else() {
    let bench = bench(&[]);
    save(contended_lock(2 * MS, "refill").items(), &bench.path("contend.trace"));
    fs::write(bench.path("main.c"), "int main;").unwrap();
    bench.run("contend report --html contend.trace").exited(2).said("would overwrite a recording");
    bench.run("contend report --html main.c").exited(2).said("another kind");
    bench.run("contend report --html out --json ./out").exited(2).said("would overwrite");
    bench.run("contend report --html -").exited(2).said("give a file name");
    bench.run("contend run --html new -o new -- touch ran").exited(125).said("would overwrite");
    bench.run("contend run --html absent/page.html -- touch ran").exited(125).said("cannot write");
    assert!(!bench.path("ran").exists() && fs::read(bench.path("main.c")).unwrap() == b"int main;");
    assert_eq!(page(&bench, ""), page(&bench, ""));
}

fn senseless_recordings_give_a_page_and_break_no_command() {
    let bench = bench(&[]);
    for seed in 0..60 {
        let mut bytes = vec![0; 4000];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        save(nonsense::items(&bytes), &bench.path("contend.trace"));
        assert!(page(&bench, "").ends_with("</html>"));
        for command in ["threads --html page.html", "events", "export --format parquet -o tables"] {
            bench.run(&format!("contend {command}")).exited(0);
        }
        // These may find nothing that they can use, and say so.
        for command in ["requests --html page.html", "requests --of '*'", "estimate contend.trace", "cache"] {
            bench.run(&format!("sh -c \"contend {command}; [ \\$? -le 2 ]\"")).exited(0);
        }
    }
}
