//! Files that are cut, garbled, or not perf's at all.

use std::path::Path;

use contend_record::import::{Error, Options};
use libtest_mimic::Trial;

use crate::import::FILES;
use crate::samples::data;
use crate::suite::{bench, trials};

pub fn all() -> Vec<Trial> {
    trials![
        each_kind_of_bad_file_has_its_own_message_and_leaves_no_recording,
        a_file_cut_anywhere_is_refused,
        garbled_files_are_read_or_refused,
        garbled_compressed_files_are_read_or_refused if "perf record -q -z -e cpu-clock:u -o - true",
    ]
}

fn import(folder: &Path, bytes: &[u8]) -> Result<(), Error> {
    let options = Options { input: folder.join("input"), output: "/dev/null".into(), root: None };
    std::fs::write(&options.input, bytes).unwrap();
    contend_record::import::import(&options)
}

fn each_kind_of_bad_file_has_its_own_message_and_leaves_no_recording() {
    let (bench, good) = (bench(&[]), std::fs::read(data("lost_samples-4.4")).unwrap());
    let with = |at: usize, bytes: &[u8]| [&good[..at], bytes, &good[at + bytes.len()..]].concat();
    let first_record = usize::from_le_bytes(good[40..48].try_into().unwrap());
    for (bytes, phrase) in [
        (Vec::new(), "it is empty"),
        (b"perf 1234 cycles:\n".to_vec(), "not a perf.data file"),
        (with(0, b"\x1f\x8b"), "Unpack it first"),
        (with(0, b"2ELIFREP"), "big-endian"),
        (good[..good.len() / 2].to_vec(), "cut short"),
        (with(48, &[0; 8]), "perf record was killed"),
        (with(first_record + 6, &[0; 2]), "shorter than its own header"),
        (with(first_record, &[0xee; 4]), "no known kind"),
    ] {
        std::fs::write(bench.path("bad"), bytes).unwrap();
        bench.run("contend import bad").exited(2).said(phrase);
        assert!(!bench.path("contend.trace").exists());
    }
    bench.run("contend import absent").exited(2).said("No such file");
    bench.run("contend import .").exited(2).said("a folder");
}

fn a_file_cut_anywhere_is_refused() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), std::fs::read(data("group_desc-4.14")).unwrap());
    import(folder.path(), &whole).unwrap();
    assert!((0..whole.len()).step_by(13).all(|length| import(folder.path(), &whole[..length]).is_err()));
}

/// Returns how many were read.
fn garble(originals: &[Vec<u8>], rounds: usize) -> usize {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(7));
    let is_read = |_: &usize| {
        let mut bytes = random.choice(originals).unwrap().clone();
        for _ in 0..random.usize(1..12) {
            let reach = if random.u8(..4) == 0 { 512 } else { bytes.len() - 8 };
            let at = random.usize(..reach);
            match random.u8(..3) {
                0 => bytes[at] = random.u8(..),
                fill => bytes[at & !7..][..8].fill([0, 0xff][usize::from(fill - 1)]),
            }
        }
        import(folder.path(), &bytes).is_ok()
    };
    (0..rounds).filter(is_read).count()
}

fn garbled_files_are_read_or_refused() {
    let read = garble(&FILES.map(|name| std::fs::read(data(name)).unwrap()), 3000);
    assert!((300..2700).contains(&read), "{read} were read");
}

fn garbled_compressed_files_are_read_or_refused() {
    let bench = bench(&["sampling/shares"]);
    bench.run("perf record -q -N -B --no-bpf-event -z -e cpu-clock:u -o - ./shares 200 0 > data").exited(0);
    assert!(garble(&[std::fs::read(bench.path("data")).unwrap()], 200) < 200);
}
