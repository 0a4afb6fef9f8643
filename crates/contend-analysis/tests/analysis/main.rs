//! Synthetic traces in, reports out.

mod accounts;
mod calls;
mod gaps;
mod growth;
mod illustration;
mod imbalance;
mod io;
mod locks;
#[path = "../../../contend-trace/tests/trace/nonsense.rs"]
mod nonsense;
mod preemption;
mod robustness;
mod script;
mod slowdowns;
mod soundness;
mod tasks;
mod verdict;
