//! The calls of the functions named by `--probe`, by thread and call context.
//!
//! A context is the chain of probed callers. The paper's score needs only each context's count, sum and minimum.

use std::collections::VecDeque;
use std::ops::Range;

use contend_trace::{BlockId, CallBatch, CallStep, Nanos, Tid};
use rustc_hash::FxHashMap;

/// Deeper calls share their caller's chain.
const MOST_DEPTH: usize = 64;
/// Past this many contexts in all, a new one has no callers.
const MOST_CONTEXTS: usize = 500_000;
const MOST_OPEN: usize = 1 << 20;
/// The recorder drains far more often, so no batch covers more time than this.
const LONGEST_BATCH: Nanos = Nanos::millis(100);

#[derive(Clone)]
pub struct Context {
    pub block: BlockId,
    /// Zero for an outermost call.
    pub parent: u32,
    pub calls: u64,
    /// Those that returned, which the times cover.
    pub timed: u64,
    pub total: u64,
    pub least: u64,
    pub runnable: u64,
    pub blocked: u64,
    /// Whether the same function is already open further out, so that its time is counted there.
    pub is_recursive: bool,
    /// Whether a call spanned lost switch records, so that the split of its time is unknown.
    pub is_untracked: bool,
    last_child: u32,
}

impl Context {
    fn new(block: BlockId, parent: u32, is_recursive: bool) -> Context {
        Context {
            block,
            parent,
            calls: 0,
            timed: 0,
            total: 0,
            least: u64::MAX,
            runnable: 0,
            blocked: 0,
            is_recursive,
            is_untracked: false,
            last_child: 0,
        }
    }

    /// The numerator of the paper's score: the sum of each call's excess over the fastest.
    pub fn excess(&self) -> u64 {
        self.total.saturating_sub(self.least.saturating_mul(self.timed))
    }
}

struct Open {
    context: u32,
    start: u64,
    runnable: u64,
    blocked: u64,
}

#[derive(Default)]
pub struct Thread {
    /// The first stands for the thread itself.
    pub contexts: Vec<Context>,
    children: FxHashMap<(u32, BlockId), u32>,
    open: Vec<Open>,
    /// Times off the CPU that the calls have not reached yet, and whether the thread was runnable, if that is known.
    absences: VecDeque<(Range<Nanos>, Option<bool>)>,
    runnable: u64,
    blocked: u64,
}

#[derive(Default)]
pub struct Calls {
    pub threads: FxHashMap<Tid, Thread>,
    contexts: usize,
}

impl Calls {
    pub fn note_absence(&mut self, tid: Tid, span: Range<Nanos>, was_runnable: Option<bool>) {
        let absences = &mut self.threads.entry(tid).or_default().absences;
        let is_stale =
            self.contexts == 0 && absences.front().is_some_and(|(old, _)| old.end + LONGEST_BATCH < span.end);
        absences.push_back((span, was_runnable));
        // So many between two batches can only be old enough to come before the next.
        if is_stale || absences.len() > 4096 {
            self.threads.entry(tid).and_modify(Thread::pass_absence);
        }
    }

    pub fn end(&mut self, tid: Tid) {
        if self.threads.get(&tid).is_some_and(|thread| thread.contexts.is_empty()) {
            self.threads.remove(&tid);
        }
    }

    pub fn abandon_all(&mut self) {
        self.threads.values_mut().for_each(|thread| thread.open.clear());
    }

    /// Returns how many steps there were.
    pub fn add(&mut self, tid: Tid, batch: &CallBatch) -> u64 {
        let thread = self.threads.entry(tid).or_default();
        if thread.contexts.is_empty() {
            thread.contexts.push(Context::new(BlockId(u32::MAX), 0, false));
        }
        let (mut steps, mut next_absence) = (0, thread.next_absence());
        for (time, step) in batch.steps() {
            steps += 1;
            while time > next_absence {
                thread.pass_absence();
                next_absence = thread.next_absence();
            }
            match step {
                CallStep::Enter(block) if thread.open.len() < MOST_OPEN => {
                    let parent = thread.open.last().map_or(0, |open| open.context);
                    let mut context = thread.contexts[parent as usize].last_child;
                    if context == 0 || thread.contexts[context as usize].block != block {
                        context = thread.child(parent, block, &mut self.contexts);
                    }
                    thread.contexts[context as usize].calls += 1;
                    thread.open.push(Open {
                        context,
                        start: time.0,
                        runnable: thread.runnable,
                        blocked: thread.blocked,
                    });
                }
                CallStep::Exit => {
                    let Some(open) = thread.open.pop() else { continue };
                    // Deeper calls share a context with a call around them, which counts their time.
                    if thread.open.len() >= MOST_DEPTH && thread.contexts[open.context as usize].is_recursive {
                        continue;
                    }
                    let (context, length) =
                        (&mut thread.contexts[open.context as usize], time.0.saturating_sub(open.start));
                    (context.timed, context.total, context.least) =
                        (context.timed + 1, context.total.saturating_add(length), context.least.min(length));
                    context.runnable = context.runnable.saturating_add(thread.runnable - open.runnable);
                    context.blocked = context.blocked.saturating_add(thread.blocked - open.blocked);
                }
                _ => _ = thread.open.pop(),
            }
        }
        steps
    }
}

impl Thread {
    /// An event after the middle of an absence came after it, even if the two clocks differ a little.
    fn next_absence(&self) -> Nanos {
        self.absences.front().map_or(Nanos(u64::MAX), |(span, _)| Nanos(span.start.0.midpoint(span.end.0)))
    }

    fn pass_absence(&mut self) {
        if let Some((span, was_runnable)) = self.absences.pop_front() {
            let Some(was_runnable) = was_runnable else {
                let inner = self.open.iter().rev().take(MOST_DEPTH);
                return self
                    .open
                    .iter()
                    .take(MOST_DEPTH)
                    .chain(inner)
                    .for_each(|open| self.contexts[open.context as usize].is_untracked = true);
            };
            let total = if was_runnable { &mut self.runnable } else { &mut self.blocked };
            *total = total.saturating_add((span.end - span.start).0);
        }
    }

    #[inline(never)]
    fn child(&mut self, caller: u32, block: BlockId, contexts: &mut usize) -> u32 {
        let context = match self.children.get(&(caller, block)) {
            Some(&known) => known,
            None if caller != 0 && *contexts >= MOST_CONTEXTS => return self.child(0, block, contexts),
            None => {
                let chain: Vec<_> = self.chain(caller).collect();
                let is_recursive = chain.iter().any(|outer| outer.block == block);
                if chain.len() >= MOST_DEPTH && (self.contexts[caller as usize].is_recursive || !is_recursive) {
                    let sibling = self.child(self.contexts[caller as usize].parent, block, contexts);
                    self.children.insert((caller, block), sibling);
                    return sibling;
                }
                *contexts += 1;
                self.contexts.push(Context::new(block, caller, is_recursive));
                *self.children.entry((caller, block)).or_insert(self.contexts.len() as u32 - 1)
            }
        };
        self.contexts[caller as usize].last_child = context;
        context
    }

    /// A context and those around it, innermost first.
    pub fn chain(&self, context: u32) -> impl Iterator<Item = &Context> {
        std::iter::successors(Some(context), |&inner| Some(self.contexts[inner as usize].parent))
            .take_while(|&index| index != 0)
            .map(|index| &self.contexts[index as usize])
    }
}
