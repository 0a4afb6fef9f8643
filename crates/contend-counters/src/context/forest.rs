//! Finds the slices that are alike: a forest of extremely randomised trees (Geurts, Ernst and Wehenkel, 2006).
//!
//! A tree is grown on half of the examples and is never stored: all rows go down it as it grows, and only the leaf that
//! each one reaches is kept. A leaf's rate comes from every example in it. An example is itself predicted only by the
//! trees that it did not shape, and without its own count, so that its error is an honest one.

use fastrand::Rng;

pub const FEATURES: usize = 16;
pub type Row = [f32; FEATURES];

/// So that a leaf's number fits 16 bits.
pub const MOST_EXAMPLES: usize = 8192;
/// Bounds the work on a series that lets every split peel off only one row.
const DEEPEST: u32 = 48;
/// A split is chosen on a sample of about this many examples.
const JURY: usize = 256;

#[derive(Clone, Copy)]
pub struct Example {
    pub row: u32,
    pub rate: f64,
    pub weight: f64,
}

/// An example as the splits see it. The root of the rate keeps a few bursts from deciding every split.
#[derive(Clone, Copy)]
struct Shaper {
    row: u32,
    target: f32,
    weight: f32,
}

struct Tree {
    leaf_of_row: Vec<u16>,
    leaves: usize,
}

pub struct Forest<'a> {
    trees: Vec<Tree>,
    examples: &'a [Example],
    /// For each example, a bit for each tree that it shaped.
    shaped: Vec<u64>,
}

/// Moves the items that pass to the front, without a branch to mispredict, and says how many they are.
fn partition<T: Copy>(items: &mut [T], passes: impl Fn(T) -> bool) -> usize {
    let mut front = 0;
    for index in 0..items.len() {
        let does_pass = passes(items[index]);
        items.swap(front, index);
        front += usize::from(does_pass);
    }
    front
}

/// Draws one threshold for each feature, and keeps the one that separates the targets best.
fn choose_split(rows: &[Row], shapers: &[Shaper], random: &mut Rng) -> Option<(usize, f32)> {
    let jury = shapers.iter().step_by(shapers.len().div_ceil(JURY));
    let (mut low, mut high, mut weight, mut sum) = ([f32::MAX; FEATURES], [f32::MIN; FEATURES], 0.0, 0.0);
    for shaper in jury.clone() {
        for (feature, &value) in rows[shaper.row as usize].iter().enumerate() {
            low[feature] = if value < low[feature] { value } else { low[feature] };
            high[feature] = if value > high[feature] { value } else { high[feature] };
        }
        (weight, sum) = (weight + shaper.weight, sum + shaper.weight * shaper.target);
    }
    let draws = [random.u64(..).to_le_bytes(), random.u64(..).to_le_bytes()];
    let thresholds: Row = std::array::from_fn(|feature| {
        low[feature] + (high[feature] - low[feature]) * (f32::from(draws.as_flattened()[feature]) + 0.5) / 256.0
    });
    let (mean, mut weight_below, mut excess_below) = (sum / weight, [0.0f32; FEATURES], [0.0f32; FEATURES]);
    for shaper in jury {
        let excess = shaper.weight * (shaper.target - mean);
        for (feature, &value) in rows[shaper.row as usize].iter().enumerate() {
            let is_below = value < thresholds[feature];
            weight_below[feature] += if is_below { shaper.weight } else { 0.0 };
            excess_below[feature] += if is_below { excess } else { 0.0 };
        }
    }
    let gains: Row = std::array::from_fn(|feature| {
        let balance = weight_below[feature] * (weight - weight_below[feature]);
        if balance > 0.0 { excess_below[feature] * excess_below[feature] / balance } else { -1.0 }
    });
    // Among equally good features, each gets its turn.
    let first = random.usize(..FEATURES);
    let order = (0..FEATURES).map(|step| (first + step) % FEATURES);
    let best = order.fold(first, |best, feature| if gains[feature] > gains[best] { feature } else { best });
    (gains[best] >= 0.0).then_some((best, thresholds[best]))
}

impl Tree {
    fn grow(&mut self, rows: &[Row], shapers: &mut [Shaper], followers: &mut [u32], depth: u32, random: &mut Rng) {
        let is_mixed = depth < DEEPEST && shapers.iter().any(|shaper| shaper.target != shapers[0].target);
        if let Some((feature, threshold)) = is_mixed.then(|| choose_split(rows, shapers, random)).flatten() {
            let is_below = |row: u32| rows[row as usize][feature] < threshold;
            let (shapers_below, followers_below) =
                (partition(shapers, |shaper| is_below(shaper.row)), partition(followers, is_below));
            self.grow(rows, &mut shapers[..shapers_below], &mut followers[..followers_below], depth + 1, random);
            self.grow(rows, &mut shapers[shapers_below..], &mut followers[followers_below..], depth + 1, random);
        } else {
            for row in shapers.iter().map(|shaper| shaper.row).chain(followers.iter().copied()) {
                self.leaf_of_row[row as usize] = self.leaves as u16;
            }
            self.leaves += 1;
        }
    }
}

/// For each row, the mean of the trees' answers and their standard deviation.
pub struct Votes {
    pub means: Vec<f64>,
    pub deviations: Vec<f64>,
}

impl<'a> Forest<'a> {
    /// Needs two examples or more, and an even number of trees up to 64.
    pub fn grow(rows: &[Row], examples: &'a [Example], trees: usize, random: &mut Rng) -> Forest<'a> {
        let mut forest = Forest { trees: Vec::new(), examples, shaped: vec![0; examples.len()] };
        let mean = |of: fn(&Example) -> f64| {
            (examples.iter().map(of).sum::<f64>() / examples.len() as f64).max(f64::MIN_POSITIVE)
        };
        let (mean_rate, mean_weight) = (mean(|example| example.rate), mean(|example| example.weight));
        let mut order: Vec<_> = (0..examples.len()).collect();
        for _ in 0..trees / 2 {
            random.shuffle(&mut order);
            let (first_half, second_half) = order.split_at(order.len() / 2);
            for half in [first_half, second_half] {
                let mut follows = vec![true; rows.len()];
                let enlist = |&index: &usize| {
                    let Example { row, rate, weight } = examples[index];
                    forest.shaped[index] |= 1 << forest.trees.len();
                    follows[row as usize] = false;
                    Shaper { row, target: (rate / mean_rate).sqrt() as f32, weight: (weight / mean_weight) as f32 }
                };
                let mut shapers: Vec<_> = half.iter().map(enlist).collect();
                let mut followers: Vec<_> = (0..rows.len() as u32).collect();
                let following = partition(&mut followers, |row| follows[row as usize]);
                let mut tree = Tree { leaf_of_row: vec![0; rows.len()], leaves: 0 };
                tree.grow(rows, &mut shapers, &mut followers[..following], 0, random);
                forest.trees.push(tree);
            }
        }
        forest
    }

    /// Spreads a value that each example has over all the rows.
    pub fn vote(&self, values: &[f64]) -> Votes {
        let rows = self.trees[0].leaf_of_row.len();
        let (mut of_rows, mut of_examples) = (vec![[0.0; 2]; rows], vec![[0.0; 2]; values.len()]);
        let add = |sums: &mut [f64; 2], answer: f64| *sums = [sums[0] + answer, sums[1] + answer * answer];
        for (number, tree) in self.trees.iter().enumerate() {
            let leaf_of = |example: &Example| usize::from(tree.leaf_of_row[example.row as usize]);
            let mut leaves = vec![[0.0; 2]; tree.leaves];
            for (example, value) in self.examples.iter().zip(values) {
                let [total, weight] = &mut leaves[leaf_of(example)];
                (*total, *weight) = (*total + example.weight * value, *weight + example.weight);
            }
            let answers: Vec<_> = leaves.iter().map(|[total, weight]| total / weight).collect();
            of_rows.iter_mut().zip(&tree.leaf_of_row).for_each(|(sums, &leaf)| add(sums, answers[usize::from(leaf)]));
            for (index, example) in self.examples.iter().enumerate() {
                let [total, weight] = leaves[leaf_of(example)];
                let without_itself =
                    (total - example.weight * values[index]) / (weight - example.weight).max(weight * f64::EPSILON);
                add(&mut of_examples[index], if self.shaped[index] >> number & 1 == 0 { without_itself } else { 0.0 });
            }
        }
        // Each example was heard from half of the trees.
        for (example, sums) in self.examples.iter().zip(of_examples) {
            of_rows[example.row as usize] = sums.map(|sum| 2.0 * sum);
        }
        let moments = of_rows.iter().map(|sums| sums.map(|sum| sum / self.trees.len() as f64));
        let (means, deviations) =
            moments.map(|[mean, square]| (mean.max(0.0), (square - mean * mean).max(0.0).sqrt())).unzip();
        Votes { means, deviations }
    }
}
