//! A diagram of amounts that pass through three columns, as ribbons.

use maud::{Html, html};

use crate::clipped;

use crate::frame::shortened;

const WIDTH: f64 = 1200.0;
const COLUMNS: [f64; 3] = [250.0, 595.0, 940.0];
const NODE_WIDTH: f64 = 10.0;
/// The height of all ribbons together.
const THICKNESS: f64 = 150.0;
const THINNEST: f64 = 1.5;
/// Between the nodes of a column, which leaves room for a label.
const GAP: f64 = 30.0;
const TOP: f64 = 56.0;
const MOST_RIBBONS: usize = 24;
/// In letters, for each column.
const LABELS: [usize; 3] = [32, 80, 32];

pub struct Ribbon<'a> {
    pub through: [&'a str; 3],
    pub amount: f64,
    /// What its tooltip says.
    pub words: String,
    pub is_faint: bool,
}

struct Node<'a> {
    name: &'a str,
    top: f64,
    height: f64,
}

/// A column's nodes, and where each ribbon's middle lies in it.
fn column<'a>(
    ribbons: &[Ribbon<'a>],
    column: usize,
    thickness: impl Fn(&Ribbon<'_>) -> f64,
) -> (Vec<Node<'a>>, Vec<f64>) {
    let (mut nodes, mut middles) = (Vec::<Node<'_>>::new(), vec![0.0; ribbons.len()]);
    for name in ribbons.iter().map(|ribbon| ribbon.through[column]) {
        if nodes.iter().all(|node| node.name != name) {
            let (top, mut height) = (nodes.last().map_or(TOP, |last| last.top + last.height + GAP), 0.0);
            for (ribbon, middle) in
                ribbons.iter().zip(&mut middles).filter(|(ribbon, _)| ribbon.through[column] == name)
            {
                *middle = top + height + thickness(ribbon) / 2.0;
                height += thickness(ribbon);
            }
            nodes.push(Node { name, top, height });
        }
    }
    (nodes, middles)
}

/// Draws the first ribbons. Give the thickest first.
pub fn diagram(headings: [&str; 3], ribbons: &[Ribbon<'_>]) -> Html {
    let ribbons = &ribbons[..ribbons.len().min(MOST_RIBBONS)];
    let total: f64 = ribbons.iter().map(|ribbon| ribbon.amount).sum();
    let thickness = |ribbon: &Ribbon<'_>| (THICKNESS * ribbon.amount / total).max(THINNEST);
    let columns = [0, 1, 2].map(|index| column(ribbons, index, thickness));
    let bottom =
        columns.iter().filter_map(|(nodes, _)| nodes.last()).map(|node| node.top + node.height).fold(TOP, f64::max);
    let path = |ribbon: usize| {
        let ([a, b, c], [y0, y1, y2]) = (COLUMNS, [0, 1, 2].map(|index| columns[index].1[ribbon]));
        let (left, right) = (a.midpoint(b), b.midpoint(c));
        format!("M{a} {y0:.1}C{left} {y0:.1} {left} {y1:.1} {b} {y1:.1}C{right} {y1:.1} {right} {y2:.1} {c} {y2:.1}")
    };
    let sides = [(-NODE_WIDTH - 4.0, "end"), (0.0, "middle"), (NODE_WIDTH + 4.0, "start")];
    html! {
        svg.flow viewBox={ "0 0 " (WIDTH) " " (bottom + GAP / 2.0) } role="img" aria-label=(headings.join(", ")) {
            @for (index, ribbon) in ribbons.iter().enumerate() {
                path.faint[ribbon.is_faint] d=(path(index)) stroke-width=(format!("{:.1}", thickness(ribbon))) { title { (clipped(&ribbon.words)) } }
            }
            @for (index, (nodes, _)) in columns.iter().enumerate() {
                @let (x, (shift, anchor)) = (COLUMNS[index], sides[index]);
                text.heading x=(x + shift) y="16" text-anchor=(anchor) { (headings[index]) }
                @for node in nodes {
                    rect x=(x - NODE_WIDTH / 2.0) y=(node.top) width=(NODE_WIDTH) height=(node.height) rx="2" {}
                    @let y = if index == 1 { node.top - 7.0 } else { node.top + node.height / 2.0 + 4.0 };
                    text x=(x + shift) y=(y) text-anchor=(anchor) { (shortened(node.name, LABELS[index])) }
                }
            }
        }
    }
}
