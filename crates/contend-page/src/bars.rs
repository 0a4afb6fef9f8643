//! Bars made of parts. Each kind of part has a colour and a pattern of its own, in the style sheet.

use maud::{Html, html};

/// How a part is filled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    Blue,
    Red,
    Amber,
    Violet,
    Teal,
    Pink,
    Olive,
    Brown,
    Grey,
    Faint,
    Dotted,
}

impl Fill {
    fn class(self) -> String {
        format!("fill-{self:?}").to_lowercase()
    }
}

/// `whole` is the value that fills the width.
pub fn bar<'a>(
    parts: impl IntoIterator<Item = (Fill, &'a str, f64)>,
    whole: f64,
    show: impl Fn(f64) -> String,
) -> Html {
    let parts: Vec<_> = parts.into_iter().filter(|(_, _, value)| *value > 0.0).collect();
    let words: Vec<_> = parts.iter().map(|(_, name, value)| format!("{name} {}", show(*value))).collect();
    html! {
        div.bar role="img" title=(words.join(", ")) {
            @for (fill, _, value) in &parts { i class=(fill.class()) style=(width(value / whole)) {} }
        }
    }
}

fn width(share: f64) -> String {
    format!("width:{:.2}%", 100.0 * share.min(1.0))
}

pub fn legend<'a>(kinds: impl IntoIterator<Item = (Fill, &'a str)>) -> Html {
    html! { ul.legend { @for (fill, name) in kinds { li { i class=(fill.class()) {} (name) } } } }
}

/// An amount over time, in the colour of the text around it.
pub fn sparkline(amounts: &[u64]) -> Html {
    const HEIGHT: f64 = 40.0;
    let most = amounts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let steps: String =
        amounts.iter().map(|amount| format!("V{:.1}h1", HEIGHT * (1.0 - *amount as f64 / most))).collect();
    html! {
        svg.spark viewBox={ "0 0 " (amounts.len().max(1)) " " (HEIGHT) } preserveAspectRatio="none" aria-hidden="true" {
            path d={ "M0 " (HEIGHT) (steps) "V" (HEIGHT) "z" } {}
        }
    }
}
