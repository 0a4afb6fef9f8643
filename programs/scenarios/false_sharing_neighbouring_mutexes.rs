//! Each port of a packet filter has its own rate limiter under its own mutex, and only one worker ever takes it. The
//! limiters are small and adjacent, and the workers own alternate ports. The fix gives each worker a run of ports.
//!
//! cause: false-sharing
//! function: admit
//! resource: create_limiters
//! culprit: admit
use std::sync::Mutex;
use std::thread;

const PORTS: usize = 16;
const PACKETS: u32 = 12_000_000;

#[derive(Default)]
struct Bucket {
    tokens: u32,
    refilled_at: u32,
}

// Aligned so that the border between the two runs of ports is a border between lines.
#[derive(Default)]
#[repr(align(128))]
struct Limiters([Mutex<Bucket>; PORTS]);

struct Packet {
    port: usize,
    length: u32,
    header: [u16; 20],
}

#[inline(never)]
fn create_limiters() -> Box<Limiters> {
    Box::default()
}

#[inline(never)]
fn receive(ports: &[usize], state: &mut u64) -> Packet {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    let header = std::array::from_fn(|word| (*state >> (word * 2 + 8)) as u16);
    Packet { port: ports[(*state >> 40) as usize % ports.len()], length: 64 + (*state >> 54) as u32, header }
}

#[inline(never)]
fn checksum(header: &[u16]) -> u16 {
    !header.iter().fold(0u16, |sum, &word| {
        let (sum, carry) = sum.overflowing_add(word);
        sum + carry as u16
    })
}

#[inline(never)]
fn admit(limiter: &Mutex<Bucket>, length: u32, now: u32) -> bool {
    let mut bucket = limiter.lock().unwrap();
    bucket.tokens = (bucket.tokens + (now - bucket.refilled_at) * 90).min(20_000);
    bucket.refilled_at = now;
    let admitted = bucket.tokens >= length;
    if admitted {
        bucket.tokens -= length;
    }
    admitted
}

#[inline(never)]
fn filter_packet(limiters: &Limiters, packet: &Packet, now: u32) -> bool {
    checksum(&packet.header) != 0 && admit(&limiters.0[packet.port], packet.length, now)
}

#[inline(never)]
fn forward(limiters: &Limiters, ports: &[usize], mut state: u64) -> usize {
    (0..PACKETS).filter(|&now| filter_packet(limiters, &receive(ports, &mut state), now)).count()
}

fn main() {
    let slow = std::env::args().nth(1).expect("slow or fixed") == "slow";
    let limiters = &*create_limiters();
    let owner = |port: usize| if slow { port % 2 } else { port * 2 / PORTS };
    thread::scope(|scope| {
        for worker in 0..2 {
            let ports: Vec<_> = (0..PORTS).filter(|&port| owner(port) == worker).collect();
            scope.spawn(move || println!("{} forwarded", forward(limiters, &ports, worker as u64)));
        }
    });
}
