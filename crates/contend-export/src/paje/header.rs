//! The start of a Paje file: the definitions of its own lines, and the types of containers and of what is in them.

use std::fmt::Write;

use crate::canvas::{Kind, Row};

/// A line begins with the number of its definition.
#[derive(Clone, Copy, PartialEq)]
pub enum Line {
    Push,
    Pop,
    Event,
    Variable,
    StartLink,
    EndLink,
    Create,
    Destroy,
    ContainerType,
    StateType,
    EventType,
    VariableType,
    LinkType,
    Value,
}

pub const LINES: [(Line, &str, &str); 14] = [
    (Line::Push, "PushState", "Time Type Container Value"),
    (Line::Pop, "PopState", "Time Type Container"),
    (Line::Event, "NewEvent", "Time Type Container Value"),
    (Line::Variable, "SetVariable", "Time Type Container Value"),
    (Line::StartLink, "StartLink", "Time Type Container StartContainer Value Key"),
    (Line::EndLink, "EndLink", "Time Type Container EndContainer Value Key"),
    (Line::Create, "CreateContainer", "Time Type Alias Container Name"),
    (Line::Destroy, "DestroyContainer", "Time Type Name"),
    (Line::ContainerType, "DefineContainerType", "Alias Type Name"),
    (Line::StateType, "DefineStateType", "Alias Type Name"),
    (Line::EventType, "DefineEventType", "Alias Type Name"),
    (Line::VariableType, "DefineVariableType", "Alias Type Name Color"),
    (Line::LinkType, "DefineLinkType", "Alias Type StartContainerType EndContainerType Name"),
    (Line::Value, "DefineEntityValue", "Alias Type Name Color"),
];

/// In the order of [`Kind`]: the alias, the parent's alias and the name.
const CONTAINERS: [(u8, u8, &str); 6] = [
    (b'M', b'0', "Machine"),
    (b'C', b'M', "CPU"),
    (b'P', b'M', "Process"),
    (b'T', b'P', "Thread"),
    (b'K', b'P', "Task"),
    (b'N', b'P', "Counter"),
];

pub fn container_type(kind: Kind) -> u8 {
    CONTAINERS[kind as usize].0
}

/// The alias of the type of what a line draws.
pub fn entity_type(line: Line, kind: Kind, row: Row) -> [u8; 2] {
    let letter = match line {
        Line::Event => b'e',
        Line::Variable => b'v',
        Line::StartLink | Line::EndLink => b'l',
        _ => b'0' + row as u8,
    };
    [container_type(kind), letter]
}

pub fn header() -> String {
    let mut text = String::new();
    for (line, name, fields) in LINES {
        _ = writeln!(text, "%EventDef Paje{name} {}", line as u8);
        for field in fields.split(' ') {
            let form = match field {
                "Time" => "date",
                "Color" => "color",
                "Value" if line == Line::Variable => "double",
                _ => "string",
            };
            _ = writeln!(text, "% {field} {form}");
        }
        text += "%EndEventDef\n";
    }
    for (alias, parent, name) in CONTAINERS {
        _ = writeln!(text, "{} {} {} {name}", Line::ContainerType as u8, alias as char, parent as char);
    }
    text
}

/// The line that defines a type.
pub fn type_definition(line: Line, kind: Kind, row: Row) -> String {
    let ([container, letter], subject) = (entity_type(line, kind, row).map(char::from), CONTAINERS[kind as usize].2);
    let alias = format!("{container}{letter}");
    match line {
        Line::Event => format!("{} {alias} {container} \"{subject} event\"\n", Line::EventType as u8),
        Line::Variable => {
            format!("{} {alias} {container} \"{subject} value\" \"0.2 0.4 0.8\"\n", Line::VariableType as u8)
        }
        Line::StartLink | Line::EndLink => {
            format!("{} {alias} M T {container} \"{subject} wake-up\"\n", Line::LinkType as u8)
        }
        _ => format!("{} {alias} {container} \"{subject} {}\"\n", Line::StateType as u8, row.name()),
    }
}

/// A Paje string has no escapes, so it cannot hold a quotation mark or a line's end, nor be empty.
pub fn quoted(text: &str) -> String {
    let safe = |letter: char| match letter {
        '"' => '\'',
        _ if letter.is_control() => char::REPLACEMENT_CHARACTER,
        _ => letter,
    };
    format!("\"{}\"", if text.is_empty() { "?".into() } else { text.chars().map(safe).collect::<String>() })
}

pub fn colour(quoted: &str, number: u32) -> String {
    let [red, green, blue] = match quoted.trim_matches('"').trim_end_matches(" (presumed)") {
        "running" => [40, 160, 70],
        "runnable" => [240, 170, 30],
        "ready" => [240, 220, 90],
        "blocked" => [200, 60, 50],
        "held" => [130, 110, 190],
        "unknown" => [170, 170, 170],
        _ => [67, 151, 211].map(|step: u32| 60 + number.wrapping_mul(step) % 170),
    }
    .map(|part| f64::from(part) / 255.0);
    format!("\"{red:.2} {green:.2} {blue:.2}\"")
}
