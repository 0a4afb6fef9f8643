//! The file itself: its head, its tabs, and the style and script that every page shares.

use maud::{DOCTYPE, Html, html};

const STYLE: &str = concat!(
    include_str!("../assets/theme.css"),
    include_str!("../assets/frame.css"),
    include_str!("../assets/parts.css"),
    include_str!("../assets/timeline/timeline.css"),
);
const SCRIPT: &str = concat!(
    include_str!("../assets/text.js"),
    include_str!("../assets/flame.js"),
    include_str!("../assets/timeline/model.js"),
    include_str!("../assets/timeline/paint.js"),
    include_str!("../assets/timeline/inspect.js"),
    include_str!("../assets/timeline/view.js"),
    include_str!("../assets/frame.js"),
);
/// The browser itself then refuses any request.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
const LONGEST_NAME: usize = 240;

pub struct Page {
    command: &'static str,
    subject: String,
    tabs: Vec<(&'static str, &'static str, Html)>,
    notes: Vec<String>,
}

impl Page {
    pub fn new(command: &'static str, subject: &str) -> Page {
        Page { command, subject: clipped(subject), tabs: Vec::new(), notes: Vec::new() }
    }

    /// The page opens on the first.
    pub fn tab(&mut self, id: &'static str, label: &'static str, body: Html) {
        self.tabs.push((id, label, body));
    }

    /// A sentence for the foot of the page.
    pub fn footnote(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }

    pub fn render(&self) -> String {
        let markup = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { (self.subject) " - contend " (self.command) }
                    style { (Html::from_already_escaped_const(STYLE)) }
                }
                body {
                    header.top {
                        span.brand { span.logo aria-hidden="true" { i {} i {} i {} } "contend " span.muted { (self.command) } }
                        nav aria-label="Views" { @for (id, label, _) in &self.tabs { a href={ "#" (id) } { (label) } } }
                        span.subject title=(self.subject) { (self.subject) }
                        button #theme type="button" aria-label="Switch between light and dark" title="Light or dark" { "◐" }
                    }
                    main { @for (id, label, body) in &self.tabs { section.tab id=(id) aria-label=(label) { (body) } } }
                    footer { @for note in &self.notes { (note) " " } "Made by Contend " (env!("CARGO_PKG_VERSION")) "." }
                    div #tip role="tooltip" hidden {}
                    script type="module" { (Html::from_already_escaped_const(SCRIPT)) }
                }
            }
        };
        markup.into_string().replace(is_misleading, "\u{fffd}")
    }
}

/// Control characters, and those that make text read in another order than it has.
fn is_misleading(letter: char) -> bool {
    (letter.is_control() && letter != '\n')
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A name of any length, made short enough that a page full of them stays small.
pub fn clipped(text: &str) -> String {
    shortened(text, LONGEST_NAME)
}

pub(crate) fn shortened(text: &str, letters: usize) -> String {
    text.char_indices().nth(letters).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// A box with a heading, and a sentence on how to read it.
pub fn panel(title: &str, hint: &str, body: Html) -> Html {
    html! { div.panel { h2 { (clipped(title)) } @if !hint.is_empty() { p.hint { (hint) } } (body) } }
}

/// A remark that the reader should not miss.
pub fn note(label: &str, text: &str) -> Html {
    html! { p.note { b { (label) } " " (clipped_to_paragraph(text)) } }
}

fn clipped_to_paragraph(text: &str) -> &str {
    text.char_indices().nth(4 * LONGEST_NAME).map_or(text, |(end, _)| &text[..end])
}

/// A row of headline figures, each under its label.
pub fn tiles<'a>(figures: impl IntoIterator<Item = (&'a str, String)>) -> Html {
    html! { dl.tiles { @for (label, value) in figures { div { dt { (clipped(label)) } dd { (value) } } } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text() {
        let page = Page::new("run", "</title><script>\u{202e}\x1b").render();
        assert!(page.contains("&lt;/title&gt;&lt;script&gt;\u{fffd}\u{fffd}"));
    }
}
