//! Shows how samples pollute the cache.

use std::fmt::Write as _;

use contend_record::costs::pollution::Pollution;

use super::costs::signed;
use crate::samples::observation_name;
use crate::terminal::paragraph;

pub fn table(pollution: &Pollution) -> String {
    let Pollution { sampler, record_bytes, level, cache_bytes, is_counted, cells } = pollution;
    let method = if *is_counted { "counted" } else { "worked out from timing" };
    let opening = format!(
        "each {} writes {record_bytes} bytes, beside work that just fits the {} KiB L{level}. Misses are the work's extra ones per \
         sample, {method}. Traffic is what they and the records add beyond that cache.",
        observation_name(*sampler),
        cache_bytes >> 10
    );
    let mut table = paragraph("Cache pollution: ", &opening);
    _ = writeln!(
        table,
        "{:>9} {:>9} {:>9} {:>14} {:>9} {:>9} {:>9}",
        "samples/s", "buffer", "cost", "misses", "emulated", "MB/s", "emulated"
    );
    for cell in cells {
        let misses = format!("{:.0} +- {:.0}", cell.misses, cell.misses_high - cell.misses);
        let (buffer, cost) = (format!("{} KiB", cell.buffer_bytes >> 10), signed(cell.cost_ns));
        let [traffic, emulated] = [cell.bytes_per_second, cell.emulated_bytes_per_second].map(|bytes| bytes / 1e6);
        _ = writeln!(
            table,
            "{:>9.0} {buffer:>9} {cost:>9} {misses:>14} {:>9.0} {traffic:>9.1} {emulated:>9.1}",
            cell.rate, cell.emulated_misses
        );
    }
    table + "\n"
}
