//! Gives markers, strings, spans and kinds of task their labels and blocks in the recording.
//!
//! An entry of the agents' table of texts is the label of the same number. The recorder's own labels come after those.

use contend_abi::{Kind, MAX_TEXTS, Shape, Texts};
use contend_trace::{ArgumentType, Block, BlockId, BlockKind, Definition, Label, LabelId, LocationId, SourceFrame};
use rustc_hash::FxHashMap;

use crate::sink::Sink;

#[derive(Default)]
pub struct Labels {
    /// The entries up to here are defined, but for those that were `incomplete`.
    seen: u32,
    incomplete: Vec<u32>,
    /// By entry, for the two ends of a span.
    blocks: Vec<Option<BlockId>>,
    spans: FxHashMap<String, BlockId>,
    own: u32,
}

fn argument_type(number: u16) -> Option<ArgumentType> {
    use ArgumentType::*;
    [Unsigned, Signed, Float, Bool, Pointer, Text].get(usize::from(number).checked_sub(1)?).copied()
}

impl Labels {
    /// Defines the entries that are new. Any that a published mark refers to is complete.
    pub fn catch_up(&mut self, texts: &Texts, sink: &mut Sink) {
        let last = texts.last().max(self.seen);
        if self.seen == 0 && last > 0 {
            sink.define(Definition::Label(
                LabelId(0),
                Label { name: "(no room for its name)".into(), ..Label::default() },
            ));
        }
        let due = std::mem::take(&mut self.incomplete).into_iter().chain(self.seen + 1..=last);
        self.seen = last;
        self.blocks.resize(last as usize + 1, None);
        for index in due {
            match texts.get(index).and_then(|text| Some((text.shape()?, text.parts()))) {
                Some((shape, parts)) => self.define(
                    index,
                    shape,
                    parts.map(|part| String::from_utf8_lossy(&part.collect::<Vec<_>>()).into_owned()),
                    sink,
                ),
                None => self.incomplete.push(index),
            }
        }
    }

    fn define(&mut self, index: u32, shape: Shape, [name, group, arguments, file]: [String; 4], sink: &mut Sink) {
        let (id, kind) = (LabelId(index), Kind::from_number(shape.kind.into()));
        if kind == Some(Kind::Text) {
            return sink.define(Definition::Label(id, Label { name, ..Label::default() }));
        }
        // A marker knows its own line, with or without debug information.
        let location = sink.location(None, index.into(), || None);
        let frame = SourceFrame { function: Some(name.clone()), file: Some(file), line: Some(shape.line) };
        sink.define(Definition::Symbol(location, vec![frame]));
        let types = (0..4).map_while(|place| argument_type(shape.types >> (4 * place) & 15));
        let arguments = arguments.split('\n').chain(std::iter::repeat("")).map(String::from).zip(types).collect();
        let label = Label { name: name.clone(), group: Some(group), arguments, location: Some(location) };
        sink.define(Definition::Label(id, label));
        if matches!(kind, Some(Kind::SpanBegin | Kind::SpanEnd)) {
            self.blocks[index as usize] = Some(*self.spans.entry(name).or_insert_with(|| {
                let block = sink.block(Block { kind: BlockKind::Marker, location, ranges: Vec::new() });
                sink.define(Definition::Span(block, id));
                block
            }));
        }
    }

    /// Spans of one name are one block.
    #[inline(always)]
    pub fn span(&self, index: u32) -> Option<BlockId> {
        *self.blocks.get(index as usize)?
    }

    pub fn of_task(&mut self, name: String, group: Option<&str>, location: LocationId, sink: &mut Sink) -> LabelId {
        let id = LabelId(MAX_TEXTS + self.own);
        self.own += 1;
        rename_task(id, name, group, location, sink);
        id
    }
}

pub fn rename_task(id: LabelId, name: String, group: Option<&str>, location: LocationId, sink: &mut Sink) {
    sink.insist_on(location);
    let (group, location) = (group.map(String::from), Some(location));
    sink.define(Definition::Label(id, Label { name, group, arguments: Vec::new(), location }));
}
