//! Machines as users describe them.

use contend_cache::Machine;
use contend_cache::machine::{ALL_CORES, Inclusion, Protocol, Replacement, preset, preset_names};

const FILE: &str = r#"
name = "ours"
cores = 12
protocol = "MOESI"
l1 = "48K:12:64"

[l2]
size = "1.25 MiB"
ways = 20
shared_by = 4
inclusion = "inclusive"

[l3]
size = 12582912
ways = 12
line = 128
latency = 70
replacement = "plru"
"#;

fn read(text: &str) -> Result<Machine, String> {
    let machine = Machine::from_toml(text, "file", 2).and_then(|machine| machine.check().map(|()| machine));
    machine.map_err(|error| error.field)
}

#[test]
fn every_preset_is_possible_with_any_number_of_cores() {
    for (name, cores) in preset_names().flat_map(|name| [(name, 1), (name, 7), (name, 256)]) {
        assert_eq!(Machine { cores, ..preset(name).unwrap() }.check(), Ok(()), "{name}");
    }
    assert_eq!(preset("Sapphire_Rapids"), preset("sapphire-rapids"));
}

#[test]
fn a_file_sets_every_field_however_it_was_saved() {
    let machine = read(FILE).unwrap();
    let levels: Vec<_> =
        machine.levels.iter().map(|level| (level.size >> 10, level.line, level.latency, level.shared_by)).collect();
    assert_eq!(levels, [(48, 64, 4, 1), (1280, 64, 14, 4), (12288, 128, 70, ALL_CORES)]);
    assert_eq!((machine.name.as_str(), machine.cores, machine.protocol), ("ours", 12, Protocol::Moesi));
    assert_eq!(
        (machine.levels[1].inclusion, machine.levels[2].replacement),
        (Inclusion::Inclusive, Replacement::PseudoLru)
    );
    assert_eq!(read(&format!("\u{feff}{}", FILE.replace('\n', "\r\n"))), Ok(machine));
}

#[test]
fn an_impossible_machine_is_refused_by_the_name_of_its_field() {
    for (from, to, field) in [
        ("cores = 12", "cores = 257", "cores"),
        ("cores = 12", "cores = -1", "cores"),
        ("cores = 12", "core = 12", "core"),
        ("cores = 12", "cores = = 12", "line 3"),
        ("MOESI", "MSI", "protocol"),
        ("48K:12:64", "48K:7:64", "l1.size"),
        ("48K:12:64", "48K:0:64", "l1.ways"),
        ("48K:12:64", "48K:12:0", "l1.line"),
        ("48K:12:64", "48K:12", "l1.line"),
        ("48K:12:64", "48K:12:64:exclusive", "l1.inclusion"),
        ("48K:12:64", "48K:12:64:shared=3", "l2.shared_by"),
        ("48K:12:64", "48K:12:128", "l2.line"),
        ("1.25 MiB", "20K", "l2.size"),
        ("ways = 20", "", "l2.ways"),
        ("ways = 20", "ways = 20\nassoc = 20", "l2.assoc"),
        ("size = 12582912", "size = \"12000G\"", "l3.size"),
        ("latency = 70", "latency = 7", "l3.latency"),
        ("latency = 70", "latency = 700", "memory_latency"),
        ("latency = 70", "inclusion = \"exclusive\"", "l3.line"),
        ("[l3]", "[l4]", "l4"),
    ] {
        assert_eq!(read(&FILE.replace(from, to)).unwrap_err(), field, "{to}");
    }
}

#[test]
fn longer_lines_in_the_first_level_lengthen_the_later_ones() {
    let mut machine = preset("broadwell").unwrap();
    machine.set_level(0, "64K:4:128").unwrap();
    assert!(machine.check().is_ok() && machine.levels.iter().all(|level| level.line == 128));
}

#[test]
fn damaged_files_never_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces =
        ["0", "4294967295", "99999999999999999999", "-", ".", "\"", "[", "]", ":", "=", "\n", "é", "1e308", "K", ""];
    let outcomes = (0..5000).map(|_| {
        let (mut text, at) = (FILE.to_owned(), random.usize(..FILE.len() - 3));
        text.replace_range(at..at + random.usize(..3), pieces[random.usize(..pieces.len())]);
        read(&text).is_ok()
    });
    assert!((1..2500).contains(&outcomes.filter(|is_read| *is_read).count()));
}
