//! One socket of some common servers, without simultaneous multithreading. Latencies are round figures.

use super::Protocol::{self, Mesi, Moesi};
use super::{Level, Machine};

struct Preset {
    /// The first is the one that is listed.
    names: &'static [&'static str],
    cores: u32,
    protocol: Protocol,
    memory_latency: u32,
    transfer_latency: u32,
    levels: &'static [&'static str],
}

const fn server(
    names: &'static [&'static str],
    cores: u32,
    protocol: Protocol,
    [memory_latency, transfer_latency]: [u32; 2],
    levels: &'static [&'static str],
) -> Preset {
    Preset { names, cores, protocol, memory_latency, transfer_latency, levels }
}

#[rustfmt::skip]
const PRESETS: [Preset; 12] = [
    server(&["broadwell"], 22, Mesi, [250, 110], &["32K:8:64", "256K:8:64:latency=12", "55M:20:64:latency=60:inclusive"]),
    server(&["skylake", "cascade-lake"], 28, Mesi, [270, 140], &["32K:8:64", "1M:16:64", "38.5M:11:64:latency=70:exclusive"]),
    server(&["ice-lake"], 40, Mesi, [300, 150], &["48K:12:64:latency=5", "1280K:20:64", "60M:12:64:latency=80:exclusive"]),
    server(&["sapphire-rapids"], 56, Mesi, [350, 170], &["48K:12:64:latency=5", "2M:16:64:latency=16", "105M:15:64:latency=100:exclusive"]),
    server(&["zen2", "rome"], 64, Moesi, [380, 80], &["32K:8:64", "512K:8:64:latency=12:inclusive", "16M:16:64:latency=40:shared=4:exclusive"]),
    server(&["zen3", "milan"], 64, Moesi, [360, 80], &["32K:8:64", "512K:8:64:latency=12:inclusive", "32M:16:64:latency=46:shared=8:exclusive"]),
    server(&["zen4", "genoa"], 96, Moesi, [400, 80], &["32K:8:64", "1M:8:64:inclusive", "32M:16:64:shared=8:exclusive"]),
    server(&["zen5", "turin"], 128, Moesi, [450, 90], &["48K:12:64", "1M:16:64:inclusive", "32M:16:64:latency=46:shared=8:exclusive"]),
    server(&["graviton2", "neoverse-n1"], 64, Mesi, [280, 120], &["64K:4:64", "1M:8:64:latency=11:inclusive", "32M:16:64:latency=80:exclusive"]),
    server(&["graviton3", "neoverse-v1"], 64, Mesi, [300, 120], &["64K:4:64", "1M:8:64:latency=11:inclusive", "32M:16:64:latency=80:exclusive"]),
    server(&["graviton4", "neoverse-v2"], 96, Mesi, [320, 130], &["64K:4:64", "2M:8:64:latency=11:inclusive", "36M:12:64:latency=80:exclusive"]),
    server(&["a64fx"], 48, Mesi, [270, 100], &["64K:4:256:latency=5", "8M:16:256:latency=42:shared=12:inclusive"]),
];

pub fn preset_names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|preset| preset.names[0])
}

/// Letter case, spaces and hyphens do not matter.
pub fn preset(name: &str) -> Option<Machine> {
    let plain = |name: &str| name.to_ascii_lowercase().replace([' ', '-', '_'], "");
    let found = PRESETS.iter().find(|preset| preset.names.iter().any(|known| plain(known) == plain(name)))?;
    let level = |(depth, text): (usize, &&str)| Level::new(depth, 0, 0, 0).with("preset", text).ok();
    let levels = found.levels.iter().enumerate().map(level).collect::<Option<_>>()?;
    let Preset { protocol, memory_latency, transfer_latency, .. } = *found;
    Some(Machine { protocol, memory_latency, transfer_latency, ..Machine::new(found.names[0], found.cores, levels) })
}
