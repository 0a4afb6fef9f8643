use contend_code::{Body, CallHandlers, Function, Image, Registers, Space, Target, Tick};

use crate::program::{GIB, Module, compile};

#[test]
fn random_and_damaged_code_never_panics() {
    let binary = compile("loops.c", &["-O2", "-fpic", "-shared"]);
    let module = Module { binary: &binary, bias: 0 };
    let (image, bodies) = (module.image(), module.bodies());
    let real = |body: &Body| {
        let &(start, bytes) = image.segments.iter().rfind(|&&(start, _)| start <= body.range.start).unwrap();
        bytes[(body.range.start - start) as usize..(body.range.end - start) as usize].to_vec()
    };
    let mut random = fastrand::Rng::with_seed(7);
    let rounds = std::env::var("CONTEND_FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let mut code = real(&bodies[random.usize(..bodies.len())]);
        for _ in 0..if round % 8 == 0 { code.len() } else { random.usize(..4) } {
            let at = random.usize(..code.len());
            code[at] = random.u8(..);
        }
        let start = [0, 0x40_0000, 1 << 46, u64::MAX - code.len() as u64][round % 7 % 4];
        let end = start + code.len() as u64;
        let cut = if random.bool() { end } else { random.u64(start..=end) };
        let image = Image { segments: vec![(start, &code)] };
        let mut space = Space::new();
        space.add_zone(start.saturating_sub(2 * GIB)..start);
        space.add_zone(end..end.saturating_add(2 * GIB));
        let landing_pads = Vec::from_iter((round % 5 == 0).then(|| random.u64(start..end)));
        if let Ok(function) = Function::analyse(&image, start..cut, end, &landing_pads) {
            for ip in start..cut {
                assert!(function.accesses(ip, &Registers([random.u64(..); 16]), &|slot| Some(!slot)).len() <= 32);
                function.is_spinning_at(ip);
            }
            let mut space = space.clone();
            for target in (0..function.loops().len()).map(Target::Loop).chain([Target::Entry]) {
                let _ = space.plan_tick(&image, &function, target, Tick { counter_offset: 0, handler: 1, word: 2 });
            }
        }
        let parts = [
            Body { range: start..cut, landing_pads, is_fragment: false },
            Body { range: cut..end, landing_pads: Vec::new(), is_fragment: random.bool() },
        ];
        let _ = space.clone().plan_hook(&image, &parts[0], end, 1, 0);
        space.plan_calls(&image, &parts, &[(0, 0), (1, 1), (2, 2)], CallHandlers { enter: 1, exit: 2 });
    }
}
