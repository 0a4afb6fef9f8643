//! Only the owner can read what is recorded, none of it is the program's data, and nothing is left behind.

use crate::events::items;
use crate::suite::{bench, trials};
use contend_lab::Job;
use libtest_mimic::Trial;
use std::fs;
use std::os::unix::fs::MetadataExt;

pub fn all() -> Vec<Trial> {
    trials![
        only_the_owner_can_read_a_recording,
        shared_memory_is_private_and_goes_with_the_run if "test -r /proc/sysvipc/shm",
        nothing_is_put_in_dev_shm if "unshare -rm mount -t tmpfs none /dev/shm",
        no_secret_reaches_the_recording,
    ]
}

fn only_the_owner_can_read_a_recording() {
    let bench = bench(&[]);
    fs::write(bench.path("contend.trace"), "readable by all").unwrap();
    bench.run("sh -c 'umask 0; chmod 666 contend.trace; contend record -- true'").exited(0);
    assert_eq!(fs::metadata(bench.path("contend.trace")).unwrap().mode() & 0o777, 0o600);
}

/// The modes of the System V segments that the job created.
fn segment_modes(job: &Job) -> Vec<u32> {
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap();
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let own = rows.filter(|row| row[4] == job.pid().to_string());
    own.map(|row| u32::from_str_radix(row[2], 8).unwrap() & 0o777).collect()
}

fn shared_memory_is_private_and_goes_with_the_run() {
    let bench = bench(&["pair"]);
    let endings: [fn(&Job); 3] = [|_| {}, |job| job.signal(libc::SIGKILL), |job| job.signal_group(libc::SIGKILL)];
    for end in endings {
        let mut job = bench.start("contend record -- ./pair lock");
        job.expect("ready");
        assert_eq!(segment_modes(&job), [0o600]);
        end(&job);
        job.close_input();
        job.wait_until("removal of the segment", || segment_modes(&job).is_empty().then_some(()));
    }
}

fn nothing_is_put_in_dev_shm() {
    let script = "mount -t tmpfs none /dev/shm && contend record -- ls -A /dev/shm && ls -A /dev/shm";
    assert_eq!(bench(&[]).run(&format!("unshare -rm sh -c '{script}'")).exited(0).stdout, "");
}

fn no_secret_reaches_the_recording() {
    const WORD: &str = "Zq7xK9wV";
    let (bench, secret) = (bench(&["secret_keeper"]), WORD.repeat(2));
    // The secret could be kept as text, as bytes, or as a number read at any alignment.
    let disguises = secret.as_bytes().windows(8).flat_map(|word| {
        let number = u64::from_le_bytes(word.try_into().unwrap());
        let bytes = format!("{word:?}").trim_matches(['[', ']']).to_owned();
        [String::from_utf8_lossy(word).into_owned(), bytes, number.to_string(), format!("{number:x}")]
    });
    let disguises: Vec<_> = disguises.collect();
    for options in ["", "--probe fill"] {
        bench.run(&format!("env TOKEN={secret} contend record {options} -- ./secret_keeper {secret}")).exited(0);
        let content: String = items(&bench.path("contend.trace")).map(|item| format!("{item:?}\n")).collect();
        assert!(content.contains("secret_keeper.c"), "the recording is too poor to prove anything");
        for disguise in &disguises {
            assert_eq!(content.lines().find(|line| line.contains(disguise)), None);
        }
    }
}
