//! The slices in which one event was measured, and its rate in each.

use std::ops::Range;

use crate::Column;

/// A reading this much shorter than the event's usual one is too noisy to stand for its slice.
const GLIMPSE: f32 = 0.1;

#[derive(Clone, Copy)]
pub struct Point {
    pub slice: usize,
    pub rate: f64,
}

/// The nearest points on either side of a slice, never the slice's own. At an end of the run, both are the same.
#[derive(Clone, Copy)]
pub struct Span {
    pub slice: usize,
    pub before: Point,
    pub after: Point,
}

pub struct Track<'a> {
    pub column: &'a Column,
    /// What the rates are per: each slice's duration, or its count of an event that is always on.
    pub exposure: &'a [f64],
    /// Never empty.
    pub points: Vec<Point>,
}

impl<'a> Track<'a> {
    /// None if the event was never counted.
    pub fn new(column: &'a Column, exposure: &'a [f64]) -> Option<Track<'a>> {
        let counted = column.shares.iter().filter(|&&share| share > 0.0);
        let (total, number) =
            counted.fold((0.0, 0.0), |(total, number), &share| (total + f64::from(share), number + 1.0));
        let least = GLIMPSE * (total / number) as f32;
        let point = |slice: usize| Point {
            slice,
            rate: column.counts[slice] / (f64::from(column.shares[slice]) * exposure[slice]),
        };
        let points: Vec<_> = (0..exposure.len()).filter(|&slice| column.shares[slice] > least).map(point).collect();
        (!points.is_empty()).then_some(Track { column, exposure, points })
    }

    /// What the point's slice would have counted at that rate throughout.
    pub fn count(&self, point: Point) -> f64 {
        point.rate * self.exposure[point.slice]
    }

    pub fn mean_rate(&self) -> f64 {
        let sum = |of: &dyn Fn(&Point) -> f64| self.points.iter().map(of).sum::<f64>();
        sum(&|&point| self.count(point)) / sum(&|point| self.exposure[point.slice])
    }

    fn span(&self, slice: usize, next: usize, is_point: bool) -> Span {
        let (before, after) = (self.points.get(next.wrapping_sub(1)), self.points.get(next + usize::from(is_point)));
        let either = |first: Option<&Point>, second| *first.or(second).unwrap_or(&self.points[0]);
        Span { slice, before: either(before, after), after: either(after, before) }
    }

    pub fn spans(&self, slices: Range<usize>) -> impl Iterator<Item = Span> {
        let mut next = self.points.partition_point(|point| point.slice < slices.start);
        slices.map(move |slice| {
            let is_point = self.points.get(next).is_some_and(|point| point.slice == slice);
            let span = self.span(slice, next, is_point);
            next += usize::from(is_point);
            span
        })
    }

    pub fn all_spans(&self) -> impl Iterator<Item = Span> {
        self.spans(0..self.exposure.len())
    }

    /// Each point, with the span that would be there without it.
    pub fn left_out(&self) -> impl Iterator<Item = (Point, Span)> {
        self.points.iter().enumerate().map(|(index, &point)| (point, self.span(point.slice, index, true)))
    }
}
