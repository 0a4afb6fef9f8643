//! How much longer Debian's own programs take under `contend run`, report included.

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use crate::{Bench, Failure, median};

/// A name; a line that prepares; a line to time, in which `$RUN` is empty or Contend; and a first guess at `$SIZE`.
const PROGRAMS: [(&str, &str, &str, f64); 9] = [
    ("pigz", LIBRARIES, "$RUN pigz -p $THREADS -c input", 40e6),
    ("xz", LIBRARIES, "$RUN xz -2 -T $THREADS -c input", 8e6),
    (
        "sqlite3",
        "true",
        "$RUN sqlite3 :memory: \"pragma threads = $((THREADS - 1)); create table t as with recursive n(i) as (select 1 union all \
         select i + 1 from n where i < $SIZE) select i, hex(i * 7919 % 1000003) k from n; create index by_k on t(k); \
         select count(distinct k) from t\"",
        600e3,
    ),
    (
        "db_bench",
        "rm -rf db; db_bench --db=db --benchmarks=fillseq,compact --num=200000 --compression_type=none",
        "$RUN db_bench --db=db --use_existing_db --benchmarks=readrandom --num=200000 --reads=$SIZE --threads=$THREADS",
        200e3,
    ),
    (
        "calls (perl)",
        "true",
        "$RUN perl -Mthreads -e 'sub f { $_[0] + 1 } ($n, $t) = @ARGV; \
         $_->join for map { async { my $x; $x = f($x) for 1 .. $n } } 1 .. $t' $SIZE $THREADS",
        2e6,
    ),
    (
        "allocations (perl)",
        "true",
        "$RUN perl -Mthreads -e '($n, $t) = @ARGV; \
         $_->join for map { async { my @a; $a[$_ % 999] = { $_ => [$_] } for 1 .. $n } } 1 .. $t' $SIZE $THREADS",
        1e6,
    ),
    (
        "locks (sysbench)",
        "true",
        "$RUN sysbench mutex --threads=$THREADS --mutex-loops=100 --mutex-locks=$SIZE run",
        3e6,
    ),
    (
        "system calls (dd)",
        "true",
        "seq $THREADS | $RUN xargs -P 0 -I{} dd if=/dev/zero of=/dev/null bs=64 count=$SIZE",
        1e6,
    ),
    (
        "32 threads a core (sysbench)",
        "true",
        "$RUN sysbench cpu --threads=$((32 * THREADS)) --time=0 --events=$SIZE run",
        1e3,
    ),
];
const LIBRARIES: &str = "for pass in 1 2 3 4; do cat /usr/lib/*/*.so.*; done | head -c $SIZE > input";

fn row(name: &str, rounds: &[[f64; 2]]) {
    let mut shares: Vec<_> = rounds.iter().map(|[bare, observed]| 100.0 * (observed / bare - 1.0)).collect();
    shares.sort_by(f64::total_cmp);
    let (seconds, quarter) = (median(rounds.iter().map(|round| round[0])), shares.len() / 4);
    let (low, high) = (shares[quarter], shares[shares.len() - 1 - quarter]);
    println!("| {name} | {seconds:.1} s | {:.1}% | {low:.1}% to {high:.1}% |", median(shares));
}

/// Times the client, since the server has no end of its own.
fn memcached(bench: &Bench, run: &str, threads: u32, requests: f64) -> Result<f64, Failure> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let port = address.port();
    let mut server =
        bench.shell(&format!("exec {run} memcached -u $(id -un) -l 127.0.0.1 -p {port} -t {threads}")).spawn()?;
    (0..500)
        .find(|_| TcpStream::connect(address).inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).is_ok());
    let time = bench.time(&format!("memcslap -s {address} -t get -c {threads} -e {requests:.0} -l 1000"));
    bench.time(&format!("kill {}", server.id()))?;
    server.wait()?;
    time
}

pub fn measure(bench: &Bench) -> Result<(), Failure> {
    let wants = |name: &str| bench.wants(&format!("default overhead of {name}"));
    if !PROGRAMS.iter().map(|(name, ..)| *name).chain(["memcached"]).any(wants) {
        return Ok(());
    }
    println!("\n| Program | Bare | Overhead | Middle half of the rounds |\n|---|---|---|---|");
    let (seconds, count, runs) = (bench.arguments.seconds, bench.arguments.rounds, ["", "$CONTEND run --"]);
    for threads in [1, 2] {
        for (name, prepare, line, guess) in PROGRAMS.into_iter().filter(|(name, ..)| wants(name)) {
            let with = |line: &str, size: f64, run: &str| {
                bench.time(&format!("SIZE={size:.0} THREADS={threads} RUN=\"{run}\"; {line}"))
            };
            with(prepare, guess, "")?;
            let size = guess * seconds / with(line, guess, "")?;
            with(prepare, size, "")?;
            row(&format!("{name}, {threads} thread(s)"), &bench.rounds(count, |index| with(line, size, runs[index]))?);
        }
        if wants("memcached") {
            let requests = 20e3 * seconds / memcached(bench, "", threads, 20e3)?;
            row(
                &format!("memcached, {threads} thread(s)"),
                &bench.rounds(count, |index| memcached(bench, runs[index], threads, requests))?,
            );
        }
    }
    Ok(())
}
