//! Puts any bytes through every analysis and every kind of probe, for the property test and the fuzzer.

use contend_code::{Body, CallHandlers, Function, Image, Registers, Space, Target, Tick};

const REACH: u64 = 2 << 30;

/// The first three bytes choose the code's place, how much of it is not the function's, and a landing pad.
pub fn ordeal(bytes: &[u8]) {
    let &[place, tail, pad, ref code @ ..] = bytes else { return };
    let length = code.len() as u64;
    let start = [0, 0x40_0000, 1 << 46, u64::MAX - length][usize::from(place % 4)];
    let (end, image) = (start + length, Image { segments: vec![(start, code)] });
    let cut = end - length.min(tail.into());
    let mut space = Space::new();
    space.add_zone(start.saturating_sub(REACH)..start);
    space.add_zone(end..end.saturating_add(REACH));
    let landing_pads = Vec::from_iter((pad > 0 && u64::from(pad) < length).then(|| start + u64::from(pad)));
    if let Ok(function) = Function::analyse(&image, start..cut, end, &landing_pads) {
        let registers = Registers([u64::from(place).wrapping_neg(); 16]);
        for ip in (start..cut).take(256) {
            assert!(function.accesses(ip, &registers, &|slot| Some(!slot)).len() <= 32);
            function.is_spinning_at(ip);
        }
        let mut space = space.clone();
        for target in (0..function.loops().len()).map(Target::Loop).chain([Target::Entry]) {
            let _ = space.plan_tick(&image, &function, target, Tick { counter_offset: 0, handler: 1, word: 2 });
        }
    }
    let parts = [
        Body { range: start..cut, landing_pads, is_fragment: false },
        Body { range: cut..end, landing_pads: Vec::new(), is_fragment: place >= 128 },
    ];
    let _ = space.clone().plan_hook(&image, &parts[0], end, 1, 0);
    space.plan_calls(&image, &parts, &[(0, 0), (1, 1), (2, 2)], CallHandlers { enter: 1, exit: 2 });
}
