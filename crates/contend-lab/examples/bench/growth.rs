//! Every command and format at three sizes, a factor of ten apart, along each axis on which users' programs grow.

use std::time::SystemTime;

use crate::{Bench, Failure, median};

/// A name; the smallest `$COUNT`; a line that prepares; options for recording; and the program.
const AXES: [(&str, f64, &str, &str, &str); 9] = [
    ("events", 1e5, "true", "", "./growth events $COUNT"),
    ("threads", 20.0, "true", "", "./growth threads $COUNT"),
    ("processes", 10.0, "true", "", "./growth processes $COUNT"),
    ("locks", 1e3, "true", "", "./growth locks $COUNT"),
    ("functions", 1e3, "true", "--probe 'step_*'", "./functions $COUNT"),
    ("tasks", 1e4, "true", "", "./growth tasks $COUNT"),
    ("requests", 1e4, "true", "", "./growth requests $COUNT"),
    ("heap objects", 1e5, "true", "", "./growth objects $COUNT"),
    ("MB of debug information", 5.0, LINK_BALLAST, "", "./heavy"),
];
/// Each copy adds 0.71 MB. The unit that has the shared variable comes last.
const LINK_BALLAST: &str = "g++ -fuse-ld=lld -pthread -o heavy $(yes ballast | head -n $((COUNT * 100 / 71))) unit";

/// The commands that read other tools' files: a name; the smallest `$COUNT`; a line that makes the file; and the command.
const READERS: [(&str, f64, &str, &str); 2] = [
    (
        "sampling periods",
        4e3,
        "perf record -q -g -e cpu-clock:u -c 25000 -- sh -c \"timeout $((COUNT * 25))e-6 perl -e '1 while 1' || true\"",
        "import",
    ),
    (
        "slices",
        1e3,
        r#"seq $COUNT | awk 'NR == 1 { print "cycles,a,b" } { x = int(1e6 * rand()); print x "," (NR % 2 ? x "," : "," 2 * x) }' > log"#,
        "estimate log",
    ),
];

/// In these, `PROGRAM` and `OPTIONS` are the axis's. The first is the program alone.
const COMMANDS: [(&str, &str); 15] = [
    ("bare", "PROGRAM"),
    ("record", "$CONTEND record OPTIONS -- PROGRAM"),
    ("run", "$CONTEND run OPTIONS -- PROGRAM"),
    ("report", "$CONTEND report"),
    ("JSON", "$CONTEND report --json -"),
    ("HTML", "$CONTEND report --html out"),
    ("threads", "$CONTEND threads"),
    ("events", "$CONTEND events"),
    ("requests", "$CONTEND requests || [ $? = 2 ]"),
    ("compare", "$CONTEND compare contend.trace contend.trace.old"),
    ("Perfetto", "$CONTEND export --format perfetto -o out"),
    ("Paje", "$CONTEND export --format paje -o out"),
    ("Parquet", "$CONTEND export --format parquet -o out"),
    ("stat", "$CONTEND stat -- PROGRAM"),
    ("cache", "$CONTEND cache -o out -- PROGRAM"),
];

/// The seconds that each command takes.
fn times(bench: &Bench, count: f64, options: &str, program: &str) -> Result<Vec<f64>, Failure> {
    let time = |&(_, line): &(&str, &str)| {
        let line = format!("COUNT={count}; {}", line.replace("OPTIONS", options).replace("PROGRAM", program));
        let once = |_| bench.time("rm -rf out").and_then(|_| bench.time(&line));
        Ok(median(bench.rounds::<1>(bench.arguments.rounds.min(3), once)?.concat()))
    };
    COMMANDS.iter().map(time).collect()
}

/// How long after the end of a busy ten-second run its report is complete.
fn delay_of_report(bench: &Bench) -> Result<f64, Failure> {
    bench.time("$CONTEND run -- sh -c 'sysbench threads --threads=64 --time=10 run; touch ended'")?;
    Ok(SystemTime::now().duration_since(bench.path("ended").metadata()?.modified()?)?.as_secs_f64())
}

pub fn measure(bench: &Bench) -> Result<(), Failure> {
    let axes: Vec<_> = AXES.iter().filter(|(name, ..)| bench.wants(&format!("growth with {name}"))).collect();
    if !axes.is_empty() {
        let names = COMMANDS.map(|(name, _)| name).join(" | ");
        println!("\n| Seconds | {names} | Steepest |\n{}|", "|---".repeat(COMMANDS.len() + 2));
    }
    for &(name, smallest, prepare, options, program) in axes {
        let mut smaller: Vec<f64> = Vec::new();
        for count in [1.0, 10.0, 100.0].map(|factor| factor * smallest) {
            bench.time(&format!("COUNT={count}; {prepare}"))?;
            let times = times(bench, count, options, program)?;
            let factors = times.iter().zip(&smaller).map(|(now, before)| now / before).zip(COMMANDS).skip(1);
            let steepest = factors.max_by(|a, b| a.0.total_cmp(&b.0));
            let steepest = steepest.map(|(factor, (command, _))| format!("{command}, {factor:.0}x"));
            let cells: String = times.iter().map(|time| format!(" {time:.2} |")).collect();
            println!("| {count} {name} |{cells} {} |", steepest.unwrap_or_default());
            smaller = times;
        }
    }
    for (name, smallest, prepare, command) in
        READERS.into_iter().filter(|(name, ..)| bench.wants(&format!("growth with {name}")))
    {
        for count in [1.0, 10.0, 100.0].map(|factor| factor * smallest) {
            bench.time(&format!("COUNT={count}; {prepare}"))?;
            let rounds =
                bench.rounds::<1>(bench.arguments.rounds.min(3), |_| bench.time(&format!("$CONTEND {command}")))?;
            println!("\n`{command}` takes {:.2} s for {count} {name}.", median(rounds.concat()));
        }
    }
    if bench.wants("delay of the report") {
        let delays = bench.rounds::<1>(bench.arguments.rounds.min(3), |_| delay_of_report(bench))?;
        println!("\nThe report on a ten-second run comes {:.2} s after its end.", median(delays.concat()));
    }
    bench.time("rm -rf out heavy contend.trace*").map(drop)
}
