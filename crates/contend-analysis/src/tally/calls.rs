//! Probed calls and spans, by thread and call context.
//!
//! A context is the chain of probed callers. The paper's score needs only each context's count, sum and minimum. A
//! task takes its open calls with it, and their clocks stand still while it is on no thread.

use std::collections::VecDeque;
use std::ops::Range;

use contend_trace::{BlockId, CallStep, Nanos, StackId, Tid};
use rustc_hash::FxHashMap;

use crate::illustration::{Call, Longest};
use crate::query::Histogram;
use crate::statistics::Sums;
use crate::timeline::TaskId;

/// Deeper calls share their caller's chain.
const MOST_DEPTH: usize = 64;
/// Past this many contexts in all, a new one has no callers.
const MOST_CONTEXTS: usize = 500_000;
const MOST_OPEN: usize = 1 << 20;
/// A suspended task keeps this many of its innermost calls. Those around them get no length.
const MOST_CARRIED: usize = 1024;
/// So many between two batches can only be old enough to come before the next.
const MOST_PENDING: usize = 4096;
/// The recorder drains far more often, so no batch covers more time than this.
const LONGEST_BATCH: Nanos = Nanos::millis(100);

#[derive(Clone, Default)]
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
    /// Outside `total`: the time that its task was on no thread.
    pub suspended: u64,
    /// Outside it too: what the probes, samples and holds within the calls cost.
    pub observer: u64,
    /// Whether the same function is already open further out, so that its time is counted there.
    pub is_recursive: bool,
    /// Whether a call spanned lost switch records, so that the split of its time is unknown.
    pub is_untracked: bool,
    last_child: u32,
    /// Its block's place in the list of histograms.
    durations: usize,
}

impl Context {
    /// The numerator of the paper's score: the sum of each call's excess over the fastest.
    pub fn excess(&self) -> u64 {
        self.total.saturating_sub(self.least.saturating_mul(self.timed))
    }
}

/// The readings of its thread's clocks at its start, moved on by the time that its task has been away.
struct Open {
    context: u32,
    start: u64,
    runnable: u64,
    blocked: u64,
    observer: u64,
    suspended: u64,
}

/// A batch comes after the other events of its time. These wait for its steps to reach them.
enum Pending {
    /// Time off the CPU, and whether the thread was runnable, if that is known.
    Absence(Nanos, Option<bool>),
    /// A sample or a wait, and its weight.
    Moment(StackId, f64),
    /// The cost of a sample or a hold.
    Interruption(u64),
}

#[derive(Default)]
pub struct Thread {
    /// The first stands for the thread itself.
    pub contexts: Vec<Context>,
    /// Samples and waits, by the innermost context that they fell in.
    pub inside: Sums<(u32, StackId)>,
    children: FxHashMap<(u32, BlockId), u32>,
    /// Of `task`, or else of the thread.
    open: Vec<Open>,
    task: Option<TaskId>,
    /// The thread's own, while it runs a task.
    outside_task: Vec<Open>,
    pending: VecDeque<(Nanos, Pending)>,
    runnable: u64,
    blocked: u64,
    observer: u64,
}

/// The open calls of a task that is on no thread, with each one's times so far in place of its readings.
struct Carried {
    since: Nanos,
    open: Vec<(BlockId, Open)>,
}

#[derive(Default)]
struct Blocks {
    contexts: usize,
    places: FxHashMap<BlockId, usize>,
    durations: Vec<Histogram>,
}

#[derive(Default)]
pub struct Calls {
    pub threads: FxHashMap<Tid, Thread>,
    /// All samples and waits of a program that has spans or tasks.
    pub moments: Sums<StackId>,
    /// What recording one step costs, in nanoseconds.
    pub step_cost: u64,
    pub longest: Option<Longest<Call>>,
    carried: FxHashMap<TaskId, Carried>,
    blocks: Blocks,
}

impl Calls {
    /// An event after the middle of an absence came after it, even if the two clocks differ a little.
    pub fn note_absence(&mut self, tid: Tid, span: Range<Nanos>, was_runnable: Option<bool>) {
        self.put_off(
            tid,
            Nanos(span.start.0.midpoint(span.end.0)),
            Pending::Absence(span.end - span.start, was_runnable),
        );
    }

    pub fn note_moment(&mut self, tid: Tid, time: Nanos, (stack, weight): (StackId, f64)) {
        self.moments.add(stack, weight);
        self.put_off(tid, time, Pending::Moment(stack, weight));
    }

    pub fn note_interruption(&mut self, tid: Tid, time: Nanos, cost: u64) {
        self.put_off(tid, time, Pending::Interruption(cost));
    }

    /// Standing still for a solo window is a cost of observing, whether the thread spun or slept.
    pub fn note_hold(&mut self, tid: Tid, span: Range<Nanos>) {
        let mut held = span.end - span.start;
        self.threads.entry(tid).or_default().pending.retain(|(time, pending)| match pending {
            Pending::Absence(length, Some(was_runnable)) if span.contains(time) => {
                held = if *was_runnable { held - *length } else { held };
                *was_runnable
            }
            _ => true,
        });
        self.note_interruption(tid, Nanos(span.start.0.midpoint(span.end.0)), held.0);
    }

    fn put_off(&mut self, tid: Tid, time: Nanos, pending: Pending) {
        let thread = self.threads.entry(tid).or_default();
        let is_stale =
            self.blocks.contexts == 0 && thread.pending.front().is_some_and(|(old, _)| *old + LONGEST_BATCH < time);
        thread.pending.push_back((time, pending));
        if is_stale || thread.pending.len() > MOST_PENDING {
            thread.pass_pending();
        }
    }

    pub fn end(&mut self, tid: Tid) {
        if self.threads.get(&tid).is_some_and(|thread| thread.contexts.is_empty()) {
            self.threads.remove(&tid);
        }
    }

    pub fn end_task(&mut self, task: TaskId) {
        self.carried.remove(&task);
    }

    pub fn abandon_all(&mut self) {
        self.carried.clear();
        for thread in self.threads.values_mut() {
            thread.open.clear();
            thread.outside_task.clear();
        }
    }

    pub fn durations(&self, block: BlockId) -> Option<&Histogram> {
        Some(&self.blocks.durations[*self.blocks.places.get(&block)?])
    }

    /// The thread runs `task` from now on.
    pub fn switch(&mut self, tid: Tid, time: Nanos, task: Option<TaskId>) {
        let thread = self.threads.entry(tid).or_default();
        let previous = std::mem::replace(&mut thread.task, task);
        if previous == task {
            return;
        }
        while thread.next_pending() < time {
            thread.pass_pending();
        }
        // Taking a reading from the present gives a time so far, and taking that from the present a reading again.
        let Thread { runnable, blocked, observer, .. } = *thread;
        let turn = |open: &Open| Open {
            start: time.0.wrapping_sub(open.start),
            runnable: runnable.wrapping_sub(open.runnable),
            blocked: blocked.wrapping_sub(open.blocked),
            observer: observer.wrapping_sub(open.observer),
            ..*open
        };
        match previous {
            None => std::mem::swap(&mut thread.open, &mut thread.outside_task),
            Some(_) if thread.open.is_empty() => {}
            Some(previous) => {
                let kept = &thread.open[thread.open.len().saturating_sub(MOST_CARRIED)..];
                let open = kept.iter().map(|open| (thread.contexts[open.context as usize].block, turn(open))).collect();
                self.carried.insert(previous, Carried { since: time, open });
                thread.open.clear();
            }
        }
        let Some(task) = task else { return std::mem::swap(&mut thread.open, &mut thread.outside_task) };
        let Some(Carried { since, open }) = (!self.carried.is_empty()).then(|| self.carried.remove(&task)).flatten()
        else {
            return;
        };
        for (block, open) in open {
            let (context, suspended) =
                (thread.context_of(block, &mut self.blocks), open.suspended.saturating_add((time - since).0));
            thread.open.push(Open { context, suspended, ..turn(&open) });
        }
    }

    /// Returns how many steps there were.
    #[inline]
    pub fn add(&mut self, tid: Tid, steps: impl Iterator<Item = (Nanos, CallStep)>) -> u64 {
        let thread = self.threads.entry(tid).or_default();
        let (mut count, mut next_pending) = (0, thread.next_pending());
        for (time, step) in steps {
            count += 1;
            while time > next_pending {
                thread.pass_pending();
                next_pending = thread.next_pending();
            }
            let observer = thread.observer;
            thread.observer = observer.wrapping_add(self.step_cost);
            match step {
                CallStep::Enter(block) if thread.open.len() < MOST_OPEN => {
                    let context = thread.context_of(block, &mut self.blocks);
                    thread.contexts[context as usize].calls += 1;
                    thread.open.push(Open {
                        context,
                        start: time.0,
                        runnable: thread.runnable,
                        blocked: thread.blocked,
                        observer,
                        suspended: 0,
                    });
                }
                CallStep::Exit => {
                    let Some(open) = thread.open.pop() else { continue };
                    let measured = (time.0.wrapping_sub(open.start) as i64).max(0) as u64;
                    let observer = observer.wrapping_sub(open.observer).min(measured);
                    let (context, length) = (&mut thread.contexts[open.context as usize], measured - observer);
                    self.blocks.durations[context.durations].add(length);
                    if let Some(longest) = &mut self.longest {
                        let (block, task, depth) = (context.block, thread.task, thread.open.len());
                        let span = time - Nanos(measured) - Nanos(open.suspended)..time;
                        longest.keep(context.durations, measured, || Call { block, tid, task, span, depth });
                    }
                    // Deeper calls share a context with a call around them, which counts their time.
                    if thread.open.len() >= MOST_DEPTH && context.is_recursive {
                        continue;
                    }
                    (context.timed, context.total, context.least) =
                        (context.timed + 1, context.total.saturating_add(length), context.least.min(length));
                    context.runnable = context.runnable.saturating_add(thread.runnable.wrapping_sub(open.runnable));
                    context.blocked = context.blocked.saturating_add(thread.blocked.wrapping_sub(open.blocked));
                    context.observer = context.observer.saturating_add(observer);
                    context.suspended = context.suspended.saturating_add(open.suspended);
                }
                _ => _ = thread.open.pop(),
            }
        }
        count
    }
}

impl Thread {
    fn next_pending(&self) -> Nanos {
        self.pending.front().map_or(Nanos(u64::MAX), |(time, _)| *time)
    }

    fn pass_pending(&mut self) {
        match self.pending.pop_front().map(|(_, pending)| pending) {
            Some(Pending::Absence(length, Some(was_runnable))) => {
                let total = if was_runnable { &mut self.runnable } else { &mut self.blocked };
                *total = total.saturating_add(length.0);
            }
            Some(Pending::Absence(_, None)) => {
                let ends = self.open.iter().take(MOST_DEPTH).chain(self.open.iter().rev().take(MOST_DEPTH));
                ends.for_each(|open| self.contexts[open.context as usize].is_untracked = true);
            }
            Some(Pending::Moment(stack, weight)) => {
                let innermost = self.open.last().or(self.outside_task.last());
                self.inside.extend(innermost.map(|open| ((open.context, stack), weight)));
            }
            Some(Pending::Interruption(cost)) => self.observer = self.observer.wrapping_add(cost),
            None => {}
        }
    }

    /// The context of a call that begins now.
    #[inline(always)]
    fn context_of(&mut self, block: BlockId, blocks: &mut Blocks) -> u32 {
        let parent = self.open.last().map_or(0, |open| open.context);
        match self.contexts.get(parent as usize).map_or(0, |parent| parent.last_child) {
            context if context != 0 && self.contexts[context as usize].block == block => context,
            _ => self.child(parent, block, blocks),
        }
    }

    #[inline(never)]
    fn child(&mut self, caller: u32, block: BlockId, blocks: &mut Blocks) -> u32 {
        self.contexts.resize_with(self.contexts.len().max(1), Context::default);
        let context = match self.children.get(&(caller, block)) {
            Some(&known) => known,
            None if caller != 0 && blocks.contexts >= MOST_CONTEXTS => return self.child(0, block, blocks),
            None => {
                let chain: Vec<_> = self.chain(caller).collect();
                let is_recursive = chain.iter().any(|outer| outer.block == block);
                if chain.len() >= MOST_DEPTH && (self.contexts[caller as usize].is_recursive || !is_recursive) {
                    let sibling = self.child(self.contexts[caller as usize].parent, block, blocks);
                    self.children.insert((caller, block), sibling);
                    return sibling;
                }
                blocks.contexts += 1;
                let durations = *blocks.places.entry(block).or_insert(blocks.durations.len());
                blocks.durations.resize_with(blocks.places.len(), Histogram::default);
                self.contexts.push(Context {
                    block,
                    parent: caller,
                    is_recursive,
                    durations,
                    least: u64::MAX,
                    ..Context::default()
                });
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
