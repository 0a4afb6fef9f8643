//! Lines of source, with notes in the margin.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Html, html};

use crate::clipped;

const TAB: &str = "    ";

#[derive(Default)]
pub struct Remark {
    /// The line that the listing is about.
    pub is_pointed_at: bool,
    /// From 0 to 1.
    pub heat: f64,
    pub margin: String,
    /// Between the margin and the code.
    pub aside: Option<Html>,
}

/// The remarked lines of `text`, counted from 1, with `context` lines around each.
pub fn listing(text: &str, remarks: &BTreeMap<u32, Remark>, context: u32) -> Html {
    let wanted: BTreeSet<_> =
        remarks.keys().flat_map(|line| line.saturating_sub(context)..=line.saturating_add(context)).collect();
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let lines: Vec<_> = lines
        .filter(|(number, _)| wanted.contains(number))
        .map(|(number, line)| (number, line.replace('\t', TAB)))
        .collect();
    let indent = |line: &str| line.bytes().position(|byte| byte != b' ');
    let indent = lines.iter().filter_map(|(_, line)| indent(line)).min().unwrap_or(0);
    let plain = Remark::default();
    html! {
        div.listing tabindex="0" { table {
            @for (index, (number, line)) in lines.iter().enumerate() {
                @let remark = remarks.get(number).unwrap_or(&plain);
                @let follows_gap = index > 0 && lines[index - 1].0 + 1 < *number;
                tr.pointed[remark.is_pointed_at].gap[follows_gap] style=[(remark.heat > 0.0).then(|| format!("--heat:{:.2}", remark.heat))] {
                    td.margin { (remark.margin) }
                    td.aside { @if let Some(aside) = &remark.aside { (aside) } }
                    td.number { (number) }
                    td.text { code { (clipped(line.get(indent..).unwrap_or_default())) } }
                }
            }
        } }
    }
}
