//! Tasks that waited for their thread because another task would not give it up.
//!
//! What such a fix gains is first of all latency, so it is reported even where the run would be no shorter.

use contend_trace::LabelId;

use super::{Evidence, Gain, Loss};
use crate::site::Site;
use crate::statistics::ratio;
use crate::tally::tasks::{Offender, Starvation};
use crate::{Cause, Culprit, Place, StarvedTasks, duration};

const MOST_VICTIMS: usize = 3;

pub fn add_losses(evidence: &Evidence<'_>, losses: &mut Vec<Loss>) {
    let mut all: Vec<_> = evidence.tally.tasks.starvations.iter().collect();
    all.sort_by(|a, b| b.1.by_thread.total().total_cmp(&a.1.by_thread.total()).then(a.0.cmp(b.0)));
    for (offender, starvation) in all {
        let mut loss = loss(evidence, *offender, starvation);
        // A client in the same program waits for the starved tasks' answers, and so measures what the fix would gain.
        let is_symptom = |other: &Loss| {
            other.peer.is_some_and(|peer| starvation.by_thread.get(&peer) > 0.0)
                && other.by_thread.total() < 4.0 * starvation.by_thread.total()
        };
        if let Some(client) = losses.iter().position(is_symptom).map(|index| losses.remove(index)) {
            loss.detail("holds up", client.site.place.to_string());
            if client.by_thread.total() > 0.25 * starvation.by_thread.total() {
                (loss.by_thread, loss.spread, loss.gain, loss.relief) =
                    (client.by_thread, client.spread, client.gain, client.relief);
            }
        }
        losses.push(loss);
    }
}

fn loss(evidence: &Evidence<'_>, (label, blocks): Offender, starvation: &Starvation) -> Loss {
    let (tally, lost) = (evidence.tally, starvation.by_thread.total());
    let name = |label: Option<LabelId>| {
        label
            .and_then(|label| tally.catalog.labels.get(&label))
            .map_or("an unnamed task".into(), |label| label.name.clone())
    };
    let victims: Vec<_> =
        starvation.victims.ranked().into_iter().take(MOST_VICTIMS).map(|(label, _)| name(label)).collect();
    let site = Site { place: Place { function: victims.first().cloned(), ..Place::default() }, ..Site::default() };
    // A wait whose start was not seen may have been anything up to twice what it is taken for.
    let (spread, guessed) = (starvation.series.spread(tally.wall), 1.0 - ratio(starvation.certain, lost));
    let spread = (spread.0 * (1.0 - guessed / 2.0), spread.1 * (1.0 + guessed));
    let advice = match blocks {
        true => "make that call asynchronous, or move it to a thread of its own, as tokio's spawn_blocking does",
        false => "yield every 100 us or so, or move that work to a thread of its own, as tokio's spawn_blocking does",
    };
    let mut loss = Loss::new(Cause::Preemption, site.into(), starvation.by_thread.clone(), spread, advice);
    loss.clues.series = starvation.series.clone();
    let (hog, thread) = (name(label), starvation.by_thread.top().unwrap_or_default());
    loss.resource = Some(format!(
        "a thread, kept from other tasks by a {} in {hog}",
        if blocks { "blocking call" } else { "long poll" }
    ));
    loss.culprits = evidence.culprits(starvation.stacks.iter().map(|(stack, weight)| ((thread, stack), weight)));
    if loss.culprits.is_empty() {
        let place = Place { function: Some(hog.clone()), ..Place::default() };
        loss.culprits.push(Culprit { place, thread: evidence.thread_label(thread), share: Some(1.0) });
    }
    let call = starvation.stacks.top().filter(|_| blocks).map(|stack| evidence.sites.of(stack));
    if let Some(call) = call.as_ref().and_then(|site| site.inlined.last().or(site.callees.last())) {
        loss.detail("blocks in", call);
    }
    loss.detail(
        "how long",
        format!("up to {} at a time, {} times", duration(starvation.longest.as_f64()), starvation.runs),
    );
    if victims.len() > 1 {
        loss.detail("also delays", victims[1..].join(", "));
    }
    // The others' work could have been done during a blocking call.
    let others: f64 = starvation.victims.iter().map(|(label, _)| tally.tasks.work.get(&label)).sum();
    loss.gain = Gain::Known(if blocks { lost.min(others) / starvation.by_thread.len() as f64 } else { 0.0 });
    loss.starved = Some(StarvedTasks {
        by: hog,
        is_blocking: blocks,
        victims,
        runs: starvation.runs,
        longest_ns: starvation.longest.0,
    });
    loss
}
