//! The recordings of several ranks make one report, in which the odd ones stand out.

use contend_analysis::query::{Filter, Job};
use contend_trace::{Definition, ModuleId, scope};

use crate::ask::member;
use crate::script::{MS, SECOND, Script};

/// Each rank computes for so many milliseconds of a second, and spins inside MPI for the rest.
fn job(work: &[u64], is_probed: bool) -> Job {
    let rank = |(rank, work): (u32, &u64)| {
        let mut script = Script::on_cpus(1);
        script.define(Definition::Scope(scope::Fact::Rank(rank)));
        script.on_cpu(1, 0, 0..SECOND, false);
        script.samples(1, 0..work * MS, "relax < main", None, &[]);
        script.samples(1, work * MS..SECOND, "progress < main", None, &[]);
        if is_probed {
            script.call(1, 0..work * MS, "relax");
        }
        let (id, module) = (script.location("progress"), Some(ModuleId(1)));
        script.define(Definition::Module { id: ModuleId(1), path: "/lib/libmpi.so.40".into(), is_program: false });
        script.define(Definition::Location(id, contend_trace::Location { module, offset: 0, function_offset: None }));
        member(&script.items(), &Filter::default())
    };
    Job::new((0..).zip(work).map(rank).collect()).expect("there are ranks")
}

fn odd_ones(work: &[u64]) -> Vec<u32> {
    job(work, false).ranks.iter().filter(|rank| rank.is_outlier).filter_map(|rank| rank.rank).collect()
}

#[test]
fn the_rank_that_the_others_wait_for_is_the_outlier() {
    assert_eq!(odd_ones(&[300, 310, 900, 290]), [2]);
    assert_eq!(odd_ones(&[900, 300]), [0]);
    assert_eq!(odd_ones(&[300, 900, 310, 290, 950, 305]), [1, 4]);
    let job = job(&[300, 310, 900, 290], false);
    let outlier = job.outliers.iter().find(|outlier| outlier.function.is_some()).unwrap();
    assert_eq!(
        (outlier.function.as_deref(), outlier.value_ns, outlier.typical_ns),
        (Some("relax"), 900_000_000, 300_000_000)
    );
    assert_eq!(job.ranks[0].mpi_ns, Some(700_000_000));
}

#[test]
fn neither_noise_nor_an_even_spread_has_outliers() {
    assert_eq!(odd_ones(&[800, 850, 900, 820]), [0; 0]);
    assert_eq!(odd_ones(&[200, 300, 400, 500, 600, 700, 800]), [0; 0]);
}

#[test]
fn blocks_add_up_over_the_ranks() {
    let job = job(&[100, 900, 200], true);
    let relax = job.report.blocks.iter().find(|block| block.complete).unwrap();
    assert_eq!((relax.calls, relax.total_ns), (Some(3), Some(1_200_000_000)));
    assert_eq!([relax.p50_ns, relax.max_ns], [Some(200_000_000), Some(900_000_000)]);
    assert_eq!(job.outliers.iter().filter(|outlier| outlier.function.is_some()).count(), 1);
}
