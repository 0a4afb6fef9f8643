//! Names a kind of task after the code that it runs.

use contend_symbols::FileAddr;
use contend_trace::{LabelId, LocationId};
use rustc_hash::FxHashMap;

use crate::agent::labels::{Labels, rename_task};
use crate::names::Names;
use crate::program::{ImageId, Modules};
use crate::scene::Scene;
use crate::sink::Sink;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Code {
    Fiber,
    /// The function that GCC made of an OpenMP construct.
    Body {
        is_task: bool,
    },
    /// The return address of the call that begins one.
    Construct {
        is_task: bool,
    },
}

#[derive(Default)]
pub struct Namer {
    known: FxHashMap<(LocationId, Code), (LabelId, String)>,
}

/// The arguments of the generic whose list begins with `opening`.
pub fn generic_arguments<'a>(name: &'a str, opening: &str) -> Vec<&'a str> {
    let Some((_, list)) = name.split_once(opening) else { return Vec::new() };
    let (mut arguments, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, letter) in list.char_indices() {
        match letter {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' if list[..at].ends_with('-') => {}
            ',' | '>' if depth == 0 => {
                arguments.push(list[std::mem::replace(&mut start, at + 1)..at].trim());
                if letter == '>' {
                    break;
                }
            }
            '>' | ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
    }
    arguments
}

/// Boost wraps the user's function in a template of its own.
fn fiber_name(function: &str) -> &str {
    let of_worker = generic_arguments(function, "worker_context<").first().copied();
    let wrapped =
        || ["fiber_record<", "::record<"].into_iter().find_map(|opening| generic_arguments(function, opening).pop());
    of_worker.or_else(wrapped).unwrap_or(function)
}

impl Namer {
    #[cold]
    pub fn label(
        &mut self,
        image: ImageId,
        address: u64,
        code: Code,
        labels: &mut Labels,
        scene: &mut Scene,
    ) -> LabelId {
        let Scene { program, sink, .. } = scene;
        let address = address.saturating_sub(matches!(code, Code::Construct { .. }).into());
        let image = program.images.get(&image);
        let location = match image {
            Some(image) => image.locate(address, sink),
            None => sink.location(None, 0, || None),
        };
        // For code that GCC built, LLVM's runtime at times gives a task the address of the region around it.
        let is_region = self.known.contains_key(&(location, Code::Construct { is_task: false }));
        let known = self.known.entry((location, code)).or_insert_with(|| {
            let function = image.and_then(|image| image.mapping(address)).map_or("unknown code".into(), |mapping| {
                let offset = mapping.in_file(address);
                let symbol = mapping.binary().and_then(|binary| binary.function_name(offset));
                symbol.unwrap_or_else(|| format!("{}+{:#x}", mapping.module.name, offset.0))
            });
            let name = match code {
                Code::Fiber => fiber_name(&function).to_owned(),
                Code::Construct { is_task: true } if is_region => format!("task within the region {function}"),
                Code::Body { is_task } | Code::Construct { is_task } => {
                    format!("{} {function}", if is_task { "task" } else { "region" })
                }
            };
            (labels.of_task(name.clone(), None, location, sink), name)
        });
        known.0
    }

    /// Only its line tells one OpenMP construct from another in the same function.
    pub fn add_lines(&mut self, modules: &Modules, names: &mut Names, sink: &mut Sink) {
        for ((location, _), (id, name)) in self.known.drain().filter(|((_, code), _)| *code != Code::Fiber) {
            let place = sink.locations[location.0 as usize];
            let info = place.module.and_then(|module| names.debug_info(&modules.all[module.0 as usize]));
            let frame = info.and_then(|info| info.frames(FileAddr(place.offset)).into_iter().next());
            if let Some((file, line)) = frame.and_then(|frame| frame.file.zip(frame.line)) {
                rename_task(
                    id,
                    format!("{name} ({}:{line})", file.rsplit('/').next().unwrap_or(&file)),
                    None,
                    location,
                    sink,
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_boost_fiber_is_named_after_the_users_function() {
        let entry = "boost::context::detail::fiber_entry<boost::context::detail::fiber_record<boost::context::fiber, \
            boost::context::basic_fixedsize_stack<boost::context::stack_traits>, main::{lambda(fiber&&, int)#1}> >";
        assert_eq!(fiber_name(entry), "main::{lambda(fiber&&, int)#1}");
        assert_eq!(fiber_name("worker"), "worker");
    }
}
