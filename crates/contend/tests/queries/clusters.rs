//! One recording for each rank of a job, their report, and the manual's queries over their tables.

use contend_lab::Workbench;
use libtest_mimic::Trial;

use crate::exports::{DUCKDB, examples};
use crate::relay::ask;
use crate::suite::{bench, trials};

pub fn all() -> Vec<Trial> {
    trials![
        placeholders_name_each_recording,
        the_slow_rank_of_an_mpi_job_is_the_outlier if "command -v mpicc && command -v mpirun",
        duckdb_gives_the_reports_figures if DUCKDB,
        spark_gives_the_reports_figures if "command -v java && python3 -c 'import pyspark'",
    ]
}

fn placeholders_name_each_recording() {
    let bench = bench(&[]);
    let job = bench.start("env SLURM_PROCID=7 contend record -o '{host}.%r.{pid}' -- true");
    let (pid, host) = (job.pid(), bench.run("uname -n").stdout);
    job.finish().exited(0);
    assert!(bench.path(&format!("{}.7.{pid}", host.trim())).exists());
    bench.run("contend record -o '{rank}.trace' -- true").exited(125).said("there is no rank");
    bench.run("contend record -o '{node}.trace' -- true").exited(125).said("the placeholders are");
}

fn the_slow_rank_of_an_mpi_job_is_the_outlier() {
    let bench = bench(&["queries/lopsided"]);
    let on_loopback =
        "--allow-run-as-root --oversubscribe --mca btl self,vader --mca pml ob1 --mca oob_tcp_if_include lo";
    bench.run(&format!("env HOME=. mpirun {on_loopback} -n 3 contend record --probe relax -- ./lopsided 1")).exited(0);
    let job = ask(&bench, "report contend.*.trace");
    assert_eq!(job.probed("relax")["calls"], 60);
    let slow: Vec<_> = job.list("outliers").iter().filter(|outlier| outlier["function"] == "relax").collect();
    assert_eq!(slow[0]["rank"], 1, "{:#}", job.0["ranks"]);
    assert!(bench.run("contend report .").exited(0).stdout.contains("Outlier: rank 1 spends"));
}

/// Two ranks, one of which has three times the rounds, export into one folder.
fn two_ranks() -> Workbench {
    let bench = bench(&["queries/relay"]);
    for (rank, rounds) in [(0, 10), (1, 30)] {
        bench
            .run(&format!(
                "env PMI_RANK={rank} contend record -o %r.trace --no-solo --probe compute -- ./relay {rounds}"
            ))
            .exited(0);
        bench.run(&format!("contend export {rank}.trace --format parquet -o tables")).exited(0);
    }
    bench
}

fn gives_the_reports_figures(engine: &str) {
    let bench = two_ranks();
    let [blocks, ranks] = &examples(&bench, engine, "clusters.md")[..] else { panic!("two queries") };
    let job = ask(&bench, "report 0.trace 1.trace");
    let near = |row: &serde_json::Value, own: &serde_json::Value, field: &str, error: f64| {
        let [theirs, own] = [row, own].map(|block| block[field].as_f64().expect(field));
        assert!((theirs - own).abs() <= error * own, "{field}: {theirs} against {own}");
    };
    let (row, own) = (blocks.iter().find(|row| row["block"] == "compute").unwrap(), job.probed("compute"));
    near(row, own, "calls", 0.0);
    ["total_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"].iter().for_each(|field| near(row, own, field, 0.01));
    for rank in 0..2 {
        let row = ranks.iter().find(|row| row["block"] == "compute" && row["rank"] == rank).unwrap();
        let own = ask(&bench, &format!("report {rank}.trace"));
        ["total_ns", "sci"].iter().for_each(|field| near(row, own.probed("compute"), field, 0.01));
    }
}

fn duckdb_gives_the_reports_figures() {
    gives_the_reports_figures("duckdb");
}

fn spark_gives_the_reports_figures() {
    gives_the_reports_figures("spark");
}
