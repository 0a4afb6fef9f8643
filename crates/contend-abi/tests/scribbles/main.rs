//! A program may write anything over the shared memory.

mod scribble;

#[test]
fn a_scribbled_ring_drains_within_bounds_and_works_again() {
    let memory = scribble::Memory::new();
    for seed in 0..3000 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut script = vec![0; random.usize(..2000)];
        random.fill(&mut script);
        memory.scribble(&script);
    }
}
