//! Knows a fiber by its stack. A switch is seen only as a jump to another stack pointer.

use std::collections::BTreeMap;
use std::ops::Range;

use contend_trace::{LabelId, Nanos, Scheduler, TaskKey, TaskStep};

use crate::agent::steps::{Steps, Suspended};

/// A switch from this near the top of a stack comes from the code that the fiber's function has returned to.
const OUTERMOST_BYTES: u64 = 40;
/// A saved context lies at most this far from where the thread stood when it left.
const CONTEXT_BYTES: u64 = 256;

struct Fiber {
    top: u64,
    task: TaskKey,
}

/// The stacks of one process's fibers, by their lowest address.
#[derive(Default)]
pub struct Stacks {
    fibers: BTreeMap<u64, Fiber>,
    made: u64,
}

/// Which stack a thread is on.
#[derive(Default)]
pub struct Place {
    fiber: Option<(TaskKey, Range<u64>)>,
    /// Where it left its own, which may lie where a finished fiber's once did.
    home: Option<u64>,
}

impl Place {
    pub fn lose_track(&mut self) {
        self.fiber = None;
    }
}

impl Stacks {
    pub fn make(
        &mut self,
        stack: Range<u64>,
        label: LabelId,
        time: Nanos,
        steps: &mut Steps,
        suspended: &mut Suspended,
    ) {
        while let Some((&bottom, old)) =
            self.fibers.range(..stack.end).next_back().filter(|(_, old)| old.top > stack.start)
        {
            steps.end(time, old.task, suspended);
            self.fibers.remove(&bottom);
        }
        self.made += 1;
        let task = TaskKey { scheduler: Scheduler::Fiber, id: self.made };
        self.fibers.insert(stack.start, Fiber { top: stack.end, task });
        steps.note(time, task, TaskStep::Create(label));
    }

    pub fn switch(
        &mut self,
        place: &mut Place,
        [from, to]: [u64; 2],
        time: Nanos,
        steps: &mut Steps,
        suspended: &mut Suspended,
    ) {
        let is_home = place.home.filter(|_| place.fiber.is_some()).unwrap_or(from).abs_diff(to) < CONTEXT_BYTES;
        let next = self.fibers.range(..=to).next_back().filter(|(_, fiber)| to < fiber.top);
        // A fiber's stack may be a local variable of the function that starts it, right beside the thread's own place.
        let next =
            next.filter(|(bottom, fiber)| !is_home || !(**bottom..fiber.top).contains(&place.home.unwrap_or(from)));
        let next = next.map(|(&bottom, fiber)| (fiber.task, bottom..fiber.top));
        match place.fiber.take() {
            same if same == next => return place.fiber = same,
            Some((task, stack)) if stack.end.wrapping_sub(from) <= OUTERMOST_BYTES => {
                steps.end(time, task, suspended);
                self.fibers.remove(&stack.start);
            }
            Some((task, _)) if next.is_none() => steps.suspend(time, task, suspended),
            Some(_) => {}
            None => place.home = Some(from),
        }
        if let Some((task, _)) = next {
            steps.run(time, task, None, suspended);
        }
        place.fiber = next;
    }
}
