//! Tables that sort by any column, and a matrix shaded by its values.

use maud::{Html, ToHtml, html};

use crate::clipped;

const MOST_ROWS: usize = 500;

pub struct Cell {
    shown: Html,
    /// What a figure sorts by. Text has none.
    value: Option<f64>,
}

impl Cell {
    pub fn text(text: &str) -> Cell {
        Cell::html(html! { (clipped(text)) })
    }

    /// A name from the program.
    pub fn code(text: &str) -> Cell {
        Cell::html(html! { code { (clipped(text)) } })
    }

    pub fn html(shown: Html) -> Cell {
        Cell { shown, value: None }
    }

    /// What is unknown is shown as such, and sorts last.
    pub fn figure(value: Option<f64>, show: impl Fn(f64) -> String) -> Cell {
        let shown = html! { @match value { Some(value) => (show(value)), None => span.muted title="unknown" { "?" } } };
        Cell { shown, value: Some(value.unwrap_or(-1.0)) }
    }
}

/// Shows the first rows, and says how many more there are. Give the most important first.
pub fn table<Row: AsRef<[Cell]>>(headings: &[&str], rows: impl IntoIterator<Item = Row>) -> Html {
    let mut rows = rows.into_iter().fuse();
    let shown: Vec<_> = rows.by_ref().take(MOST_ROWS).collect();
    let is_figure = |column: usize| shown.first().and_then(|row| row.as_ref().get(column)?.value).is_some();
    html! {
        div.scroll tabindex="0" {
            table.sortable {
                thead { tr { @for (column, heading) in headings.iter().enumerate() {
                    th.figure[is_figure(column)] scope="col" { @if !heading.is_empty() { button type="button" { (clipped(heading)) } } }
                } } }
                tbody { @for row in &shown {
                    tr { @for cell in row.as_ref() { td.figure[cell.value.is_some()] data-value=[cell.value] { (cell.shown) } } }
                } }
            }
        }
        @if let more @ 1.. = rows.count() { p.hint { (more) " more rows are in the JSON." } }
    }
}

/// `value` takes a row and a column.
pub fn matrix(
    corner: &str,
    (rows, columns): (&[&str], &[&str]),
    value: impl Fn(usize, usize) -> f64,
    show: impl Fn(f64) -> String,
) -> Html {
    let all = (0..rows.len()).flat_map(|row| (0..columns.len()).map(move |column| (row, column)));
    let most = all.map(|(row, column)| value(row, column)).fold(f64::MIN_POSITIVE, f64::max);
    let name = |name: &str| html! { code title=(clipped(name)) { (clipped(name)) } }.to_html();
    html! {
        div.scroll tabindex="0" { table.matrix {
            thead { tr { th.muted { (corner) } @for column in columns { th scope="col" { (name(column)) } } } }
            tbody { @for (row, label) in rows.iter().enumerate() { tr {
                th scope="row" { (name(label)) }
                @for column in 0..columns.len() {
                    @let value = value(row, column);
                    td style={ "--heat:" (format!("{:.2}", (value / most).sqrt())) } { @if value > 0.0 { (show(value)) } @else { "·" } }
                }
            } } }
        } }
    }
}
