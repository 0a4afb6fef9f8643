//! The host's own caches, from sysfs.

use std::path::Path;

use contend_cache::machine::{ALL_CORES, Level, MOST_CORES, MOST_LEVELS, Machine, parse_size};

use crate::host::{read_setting, topology};

/// The host with a core for each online CPU, and its instruction cache. It has no levels if the kernel lists none.
pub fn host_machine() -> (Machine, Option<Level>) {
    describe(&Path::new(topology::SYSTEM).join("cpu/cpu0"), topology::online_cpus().len() as u32)
}

fn describe(cpu: &Path, cpus: u32) -> (Machine, Option<Level>) {
    let count = |path: &Path| {
        let mask = read_setting(path).unwrap_or_default();
        mask.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum::<u32>().max(1)
    };
    // Two threads on one core's first level would never take a line from each other, which hides what users look for.
    let siblings = count(&cpu.join("topology/thread_siblings"));
    let find = |depth: usize, kinds: &[&str]| {
        (0..2 * MOST_LEVELS).find_map(|index| {
            let folder = cpu.join(format!("cache/index{index}"));
            let setting = |name: &str| read_setting(folder.join(name));
            (setting("level")? == (depth + 1).to_string() && kinds.contains(&setting("type")?.as_str()))
                .then_some(())?;
            let (ways, line): (u32, u32) =
                (setting("ways_of_associativity")?.parse().ok()?, setting("coherency_line_size")?.parse().ok()?);
            let size = parse_size(&setting("size")?).ok()?;
            let size = size - size.checked_rem(u64::from(ways) * u64::from(line))?;
            let sharers = count(&folder.join("shared_cpu_map"));
            let shared_by = match (sharers / siblings).max(1) {
                1 if depth < 2 => 1,
                _ if sharers >= cpus => ALL_CORES,
                cores => cores,
            };
            Some(Level { shared_by: if depth == 0 { 1 } else { shared_by }, ..Level::new(depth, size, ways, line) })
        })
    };
    let levels = (0..MOST_LEVELS).map_while(|depth| find(depth, &["Data", "Unified"])).collect();
    (Machine::new("host", cpus.clamp(1, MOST_CORES), levels), find(0, &["Instruction"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sibling_threads_get_caches_of_their_own() {
        let cpu = tempfile::tempdir().unwrap();
        let put = |path: String, text: &str| {
            std::fs::create_dir_all(cpu.path().join(&path).parent().unwrap()).unwrap();
            std::fs::write(cpu.path().join(path), format!("{text}\n")).unwrap();
        };
        put("topology/thread_siblings".into(), "00000001,00000001");
        let caches = [
            ["1", "Data", "48K", "12", "64", "00000001,00000001"],
            ["1", "Instruction", "32K", "8", "64", "00000001,00000001"],
            ["2", "Unified", "1024K", "16", "64", "00000001,00000001"],
            ["3", "Unified", "32768K", "16", "64", "000000ff,000000ff"],
        ];
        for (index, values) in caches.iter().enumerate() {
            let names = ["level", "type", "size", "ways_of_associativity", "coherency_line_size", "shared_cpu_map"];
            names.iter().zip(values).for_each(|(name, value)| put(format!("cache/index{index}/{name}"), value));
        }
        let (machine, instruction_cache) = describe(cpu.path(), 64);
        let found: Vec<_> =
            machine.levels.iter().map(|level| (level.size >> 10, level.ways, level.shared_by)).collect();
        assert_eq!(found, [(48, 12, 1), (1024, 16, 1), (32768, 16, 8)]);
        assert_eq!(instruction_cache.map(|level| level.size), Some(32 << 10));
        assert_eq!(machine.check(), Ok(()));
    }
}
