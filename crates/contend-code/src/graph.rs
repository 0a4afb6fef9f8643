//! Dominators and natural loops of a control-flow graph, whatever the processor.
//!
//! Code that only a later root reaches (a landing pad, say) forms a tree of its own, and its edges into earlier
//! trees are dropped: a `catch` that rejoins a loop must not stop the loop's header from dominating its body.

const UNSEEN: usize = usize::MAX;

#[derive(Clone, Debug)]
pub(crate) struct Graph {
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
    /// The reachable blocks, in reverse postorder.
    pub order: Vec<usize>,
    /// Outer loops come before the loops that they hold.
    pub cycles: Vec<Cycle>,
    pub innermost: Vec<Option<usize>>,
    rank: Vec<usize>,
    dominator: Vec<usize>,
}

/// All the natural loops of one header.
#[derive(Clone, Debug)]
pub(crate) struct Cycle {
    pub header: usize,
    pub parent: Option<usize>,
    pub latches: Vec<usize>,
    /// In reverse postorder, so the header is first.
    pub blocks: Vec<usize>,
}

impl Graph {
    pub fn new(successors: Vec<Vec<usize>>, roots: impl IntoIterator<Item = usize>) -> Self {
        let count = successors.len();
        let mut graph = Self {
            successors,
            predecessors: vec![Vec::new(); count],
            order: Vec::with_capacity(count),
            cycles: Vec::new(),
            innermost: vec![None; count],
            rank: vec![UNSEEN; count],
            dominator: vec![UNSEEN; count],
        };
        roots.into_iter().for_each(|root| graph.add_tree(root));
        graph.find_dominators();
        graph.find_cycles();
        graph
    }

    pub fn dominates(&self, above: usize, mut block: usize) -> bool {
        while self.rank[block] > self.rank[above] && ![block, UNSEEN].contains(&self.dominator[block]) {
            block = self.dominator[block];
        }
        block == above
    }

    /// The loops around `block`, innermost first.
    pub fn cycles_around(&self, block: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.innermost[block], |&cycle| self.cycles[cycle].parent)
    }

    pub fn is_in(&self, block: usize, cycle: usize) -> bool {
        self.cycles_around(block).any(|around| around == cycle)
    }

    /// Marks the blocks of `scope` (a loop, or the whole function) that may lie on a cycle with several entries.
    /// Such a cycle is no natural loop, yet its blocks can run many times in one pass.
    pub fn tangled(&self, scope: Option<usize>) -> Vec<bool> {
        let inside = |block| scope.is_none_or(|cycle| self.is_in(block, cycle));
        let mut tangled = vec![false; self.rank.len()];
        let mut until = None;
        for &block in self.order.iter().filter(|&&block| inside(block)) {
            let retreats =
                |&&from: &&usize| self.rank[from] > self.rank[block] && inside(from) && !self.dominates(block, from);
            until = until.max(self.predecessors[block].iter().filter(retreats).map(|&from| self.rank[from]).max());
            tangled[block] = Some(self.rank[block]) <= until;
        }
        tangled
    }

    /// The chance that each block runs in a pass of `cycle`, if every branch that stays in it is a coin toss.
    pub fn chances(&self, cycle: usize) -> Vec<f32> {
        let mut chances = vec![0.0; self.rank.len()];
        chances[self.cycles[cycle].header] = 1.0;
        for &block in &self.cycles[cycle].blocks {
            let stays = |next: usize| next == self.cycles[cycle].header || self.rank[next] > self.rank[block];
            let onward = || self.successors[block].iter().filter(|&&next| stays(next) && self.is_in(next, cycle));
            let share = chances[block] / onward().count() as f32;
            onward().filter(|&&next| self.rank[next] > self.rank[block]).for_each(|&next| chances[next] += share);
        }
        chances
    }

    fn add_tree(&mut self, root: usize) {
        if self.rank[root] != UNSEEN {
            return;
        }
        let first = self.order.len();
        self.rank[root] = first;
        self.dominator[root] = root;
        let mut path = vec![(root, 0)];
        while let Some((block, edge)) = path.pop() {
            let Some(&next) = self.successors[block].get(edge) else {
                self.order.push(block);
                continue;
            };
            path.push((block, edge + 1));
            if self.rank[next] >= first {
                self.predecessors[next].push(block);
            }
            if self.rank[next] == UNSEEN {
                self.rank[next] = first;
                path.push((next, 0));
            }
        }
        self.order[first..].reverse();
        for (rank, &block) in self.order.iter().enumerate().skip(first) {
            self.rank[block] = rank;
        }
    }

    /// The iterative algorithm of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &self.order {
                let known = self.predecessors[block].iter().copied().filter(|&from| self.dominator[from] != UNSEEN);
                if self.dominator[block] != block
                    && let Some(meeting) = known.reduce(|a, b| self.common_dominator(a, b))
                {
                    changed |= std::mem::replace(&mut self.dominator[block], meeting) != meeting;
                }
            }
        }
    }

    fn common_dominator(&self, mut a: usize, mut b: usize) -> usize {
        while a != b {
            if self.rank[a] > self.rank[b] { a = self.dominator[a] } else { b = self.dominator[b] }
        }
        a
    }

    fn find_cycles(&mut self) {
        for &header in &self.order {
            let latches: Vec<_> =
                self.predecessors[header].iter().copied().filter(|&from| self.dominates(header, from)).collect();
            if latches.is_empty() {
                continue;
            }
            let id = Some(self.cycles.len());
            let parent = std::mem::replace(&mut self.innermost[header], id);
            let (mut blocks, mut pending) = (vec![header], latches.clone());
            while let Some(block) = pending.pop() {
                if std::mem::replace(&mut self.innermost[block], id) != id {
                    blocks.push(block);
                    pending.extend(&self.predecessors[block]);
                }
            }
            blocks.sort_unstable_by_key(|&block| self.rank[block]);
            self.cycles.push(Cycle { header, parent, latches, blocks });
        }
    }
}
