use contend_code::Body;

use crate::ordeal::ordeal;
use crate::program::{Module, compile};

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
        let mut sometimes = |odds: u8| if random.u8(..odds) == 0 { random.u8(..) } else { 0 };
        ordeal(&[&[sometimes(1), sometimes(2), sometimes(5)], &code[..]].concat());
    }
}
