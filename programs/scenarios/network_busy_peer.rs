//! The server thread does its housekeeping before it answers a request. The fix answers first.
//!
//! cause: network
//! function: fetch
//! resource: 127.0.0.1
//! culprit: compact | serve

use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

#[inline(always)]
fn churn(rounds: u64) {
    black_box(
        (0..black_box(rounds)).fold(1, |hash, round| (hash ^ round).wrapping_mul(0x0100_0000_01b3).rotate_left(5)),
    );
}

#[inline(never)]
fn compact() {
    churn(850_000);
}

#[inline(never)]
fn render() {
    churn(1_000_000);
}

#[inline(never)]
fn serve(mut stream: TcpStream, slow: bool) {
    while stream.read_exact(&mut [0]).is_ok() {
        if slow {
            compact();
        }
        stream.write_all(b"!").unwrap();
        if !slow {
            compact();
        }
    }
}

#[inline(never)]
fn fetch(mut stream: &TcpStream) {
    stream.write_all(b"?").unwrap();
    stream.read_exact(&mut [0]).unwrap();
}

fn main() {
    let slow = std::env::args().nth(1).expect("slow or fixed") == "slow";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let server = std::thread::spawn(move || serve(listener.accept().unwrap().0, slow));
    for _ in 0..400 {
        fetch(&stream);
        render();
    }
    drop(stream);
    server.join().unwrap();
}
