//! What was counted: a row for each slice of time, and a column for each event.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// One event in one slice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// What was really seen, unscaled.
    pub count: f64,
    /// The part of the slice in which the event was counted, from 0 to 1.
    pub share: f32,
}

impl Cell {
    pub const GAP: Cell = Cell { count: 0.0, share: 0.0 };

    pub fn whole(count: f64) -> Cell {
        Cell { count, share: 1.0 }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Column {
    pub name: String,
    pub(crate) counts: Vec<f64>,
    pub(crate) shares: Vec<f32>,
}

impl Column {
    pub fn new(name: &str, cells: impl IntoIterator<Item = Cell>) -> Column {
        let (counts, shares) = cells.into_iter().map(|cell| (cell.count, cell.share)).unzip();
        Column { name: name.to_owned(), counts, shares }
    }

    pub fn push(&mut self, cell: Cell) {
        self.counts.push(cell.count);
        self.shares.push(cell.share);
    }

    pub fn cell(&self, slice: usize) -> Cell {
        Cell { count: self.counts[slice], share: self.shares[slice] }
    }

    pub fn is_complete(&self) -> bool {
        self.shares.iter().all(|&share| share >= 1.0)
    }

    /// Whether it was counted throughout and is not always zero, so that it says something of every slice.
    pub fn is_anchor(&self) -> bool {
        self.is_complete() && self.counts.iter().any(|&count| count > 0.0)
    }
}

/// Every column has a cell for each duration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    /// Above zero, in any one unit.
    pub durations: Vec<f64>,
    pub columns: Vec<Column>,
}

impl Series {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Series {
        Series { durations: Vec::new(), columns: names.into_iter().map(|name| Column::new(name, [])).collect() }
    }

    pub fn push(&mut self, duration: f64, cells: &[Cell]) {
        self.durations.push(duration);
        for (index, column) in self.columns.iter_mut().enumerate() {
            column.push(cells.get(index).copied().unwrap_or(Cell::GAP));
        }
    }

    pub fn len(&self) -> usize {
        self.durations.len()
    }

    pub fn is_empty(&self) -> bool {
        self.durations.is_empty()
    }

    pub fn part(&self, slices: Range<usize>) -> Series {
        let cut = |column: &Column| Column::new(&column.name, slices.clone().map(|slice| column.cell(slice)));
        Series { durations: self.durations[slices.clone()].to_vec(), columns: self.columns.iter().map(cut).collect() }
    }

    pub(crate) fn anchors(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.is_anchor())
    }
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}
