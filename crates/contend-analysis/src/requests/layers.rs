//! Gives every moment of a thread's time to one part, where several accounts of it overlap.

use std::ops::Range;

use contend_trace::Nanos;

use super::part::Blame;

/// A later one hides an earlier: a thread that is preempted inside a lock's wait is waiting for the CPU.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    /// Page faults that were counted, but not timed.
    Estimate,
    Blocked,
    Untracked,
    SystemCall,
    Hook,
    Fault,
    Interrupt,
    Runnable,
    /// Who had the CPU meanwhile.
    Rival,
    Hold,
}

#[derive(Clone)]
pub struct Stroke {
    pub span: Range<Nanos>,
    pub layer: Layer,
    pub blame: Blame,
}

/// Hands out `span` in order, each piece with the blame of its highest stroke, or with `base`. Uses `strokes` up.
pub fn flatten(strokes: &mut Vec<Stroke>, span: Range<Nanos>, base: Blame, mut piece: impl FnMut(Range<Nanos>, Blame)) {
    strokes.sort_unstable_by_key(|stroke| stroke.span.start);
    // Strokes of one layer overlap only by nesting, so the two innermost of each are enough.
    let mut open = [[None::<usize>; 2]; Layer::Hold as usize + 1];
    let (mut now, mut next) = (span.start, 0);
    while now < span.end {
        let is_on = |index: &usize| strokes[*index].span.end > now;
        while let Some(stroke) = strokes.get(next).filter(|stroke| stroke.span.start <= now) {
            let slots = &mut open[stroke.layer as usize];
            if is_on(&next) {
                *slots = [slots[1].filter(is_on).or(slots[0]), Some(next)];
            }
            next += 1;
        }
        let top = open.as_flattened().iter().rev().flatten().copied().find(is_on).map(|index| &strokes[index]);
        let end = top.map_or(span.end, |top| top.span.end.min(span.end));
        let end = strokes.get(next).map_or(end, |stroke| stroke.span.start.min(end));
        piece(now..end, top.map_or(base, |top| top.blame));
        now = end;
    }
    strokes.clear();
}
