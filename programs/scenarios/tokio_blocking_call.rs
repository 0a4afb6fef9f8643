// A server answers pings on loopback, and now and then writes a log with a call that blocks its only worker. The fix
// moves that call to the blocking pool.
//
// cause: preemption
// function: answer
// resource: blocking call in tokio_blocking_call::keep_log
// culprit: flush_log
// cargo-example: tokio_blocking_call

use std::io::{Read, Write};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

async fn answer(mut client: TcpStream) {
    while let Ok(byte) = client.read_u8().await {
        client.write_u8(byte).await.unwrap();
    }
}

/// Stands for a write to a slow disk.
#[inline(never)]
fn flush_log() -> usize {
    std::thread::sleep(Duration::from_millis(25));
    std::hint::black_box(0)
}

async fn keep_log(is_fixed: bool) {
    loop {
        tokio::time::sleep(Duration::from_millis(15)).await;
        if is_fixed {
            tokio::task::spawn_blocking(flush_log).await.unwrap();
        } else {
            flush_log();
        }
    }
}

#[tokio::main(worker_threads = 1)]
async fn main() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut server = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    std::thread::spawn(move || {
        for _ in 0..400 {
            std::thread::sleep(Duration::from_millis(1));
            server.write_all(&[1]).and_then(|()| server.read_exact(&mut [0])).unwrap();
        }
    });
    tokio::spawn(keep_log(std::env::args().nth(1).as_deref() == Some("fixed")));
    tokio::spawn(answer(listener.accept().await.unwrap().0)).await.unwrap();
}
