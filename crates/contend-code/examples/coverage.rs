//! Prints how much of real binaries can be probed, and how long planning takes.
//!
//!     cargo run --release -p contend-code --example coverage -- [--list] FILE...

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::time::Instant;

use contend_code::{Body, CallHandlers, Function, Image, Registers, Skip, Space, Target, Tick};
use contend_symbols::Binary;

const GIB: u64 = 1 << 30;
const PIE_BIAS: u64 = 0x5555_5555_4000;
const TINY_LOOP_BYTES: u64 = 24;

#[derive(Default)]
struct Tally {
    tried: usize,
    skipped: BTreeMap<Skip, Vec<u64>>,
}

impl Tally {
    fn add(&mut self, address: u64, skip: Option<Skip>) {
        self.tried += 1;
        skip.into_iter().for_each(|skip| self.skipped.entry(skip).or_default().push(address));
    }

    fn print(&self, what: &str, list: bool) {
        let probed = self.tried - self.skipped.values().map(Vec::len).sum::<usize>();
        println!("  {what}: {:.2}% of {}", 100.0 * probed as f64 / self.tried as f64, self.tried);
        for (skip, addresses) in self.skipped.iter().filter(|_| list) {
            println!("    {} {skip}: {:x?}", addresses.len(), &addresses[..addresses.len().min(8)]);
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let list = std::env::args().any(|argument| argument == "--list");
    for path in std::env::args().skip(1).filter(|argument| argument != "--list") {
        let binary = Binary::open(Path::new(&path))?;
        let bias = if binary.extent().start.0 == 0 { PIE_BIAS } else { 0 };
        let segments = binary.read_only_segments().into_iter().map(|(start, bytes)| (start.0 + bias, bytes));
        let image = Image { segments: segments.collect() };
        let body = |function: &contend_symbols::Function| Body {
            range: function.range.start.0 + bias..function.range.end.0 + bias,
            landing_pads: binary.landing_pads(function.range.start).iter().map(|pad| pad.0 + bias).collect(),
            is_fragment: function.is_fragment,
        };
        let bodies: Vec<_> = binary.functions().iter().map(body).collect();
        let mut space = Space::new();
        space.add_zone(bias.saturating_sub(2 * GIB)..bias);
        space.add_zone(bias + 0x4100_0000..bias + 0x5000_0000);
        space.add_zone(bias + 0x7000_0000..bias + 0x7f00_0000);
        println!("{path} ({})", if bias == 0 { "fixed address" } else { "position-independent" });
        ticks(&image, &bodies, &space, bias, list);
        calls(&image, &bodies, &space, bias, list);
    }
    Ok(())
}

fn ticks(image: &Image, bodies: &[Body], space: &Space, bias: u64, list: bool) {
    let tick = Tick { counter_offset: -64, handler: 0x7f00_0000_0000, word: 1 };
    let [mut entries, mut loops, mut tiny_loops] = std::array::from_fn(|_| Tally::default());
    let (mut analysing, mut planning, mut sampling, mut samples, mut spins) = (0.0, 0.0, 0.0, 0, Vec::new());
    for (index, body) in bodies.iter().enumerate().filter(|(_, body)| !body.is_fragment) {
        let next = bodies.get(index + 1).map_or(body.range.end, |next| next.range.start);
        let start = Instant::now();
        let function = Function::analyse(image, body.range.clone(), next, &body.landing_pads);
        analysing += start.elapsed().as_secs_f64();
        let Ok(function) = function else {
            entries.add(body.range.start - bias, function.err());
            continue;
        };
        let (mut space, start) = (space.clone(), Instant::now());
        for (index, cycle) in function.loops().iter().enumerate().rev() {
            let skip = space.plan_tick(image, &function, Target::Loop(index), tick).err();
            loops.add(cycle.header - bias, skip);
            if cycle.ranges.iter().map(|range| range.end - range.start).sum::<u64>() <= TINY_LOOP_BYTES {
                tiny_loops.add(cycle.header - bias, skip);
            }
            spins.extend(cycle.spin.map(|_| cycle.header - bias));
        }
        entries.add(body.range.start - bias, space.plan_tick(image, &function, Target::Entry, tick).err());
        planning += start.elapsed().as_secs_f64();
        let start = Instant::now();
        for cycle in function.loops().iter().flat_map(|cycle| [cycle; 50]) {
            std::hint::black_box(function.accesses(cycle.header, &Registers([4096; 16]), &|_| Some(0)));
            samples += 1;
        }
        sampling += start.elapsed().as_secs_f64();
    }
    entries.print("entry ticks", list);
    loops.print("loop ticks", list);
    tiny_loops.print("tiny loop ticks", list);
    println!("  busy waits: {} {:x?}", spins.len(), &spins[..if list { spins.len().min(24) } else { 0 }]);
    println!(
        "  {:.1} µs to analyse a function, {:.1} µs to plan a tick, {:.2} µs for a sample's accesses",
        1e6 * analysing / entries.tried as f64,
        1e6 * planning / (entries.tried + loops.tried) as f64,
        1e6 * sampling / f64::from(samples),
    );
}

fn calls(image: &Image, bodies: &[Body], space: &Space, bias: u64, list: bool) {
    let handlers = CallHandlers { enter: 0x7f00_0000_0000, exit: 0x7f00_0000_1000 };
    let wanted: Vec<_> =
        (0..bodies.len()).filter(|&index| !bodies[index].is_fragment).map(|index| (index, 0)).collect();
    let timed = |wanted| {
        let start = Instant::now();
        (space.clone().plan_calls(image, bodies, wanted, handlers), start.elapsed())
    };
    let ((_, one), (plan, all)) = (timed(&wanted[..wanted.len().min(1)]), timed(&wanted));
    let mut tally = Tally { tried: wanted.len() - plan.skipped.len(), ..Tally::default() };
    plan.skipped.iter().for_each(|&(index, skip)| tally.add(bodies[index].range.start - bias, Some(skip)));
    tally.print("whole calls", list);
    println!("  {one:.1?} to plan one function, {all:.1?} to plan all, {} writes", plan.writes.len());
}
