//! An event in the user's terms: its kind, its name and its fields, with ids turned into names.
//!
//! A kind of record that has no description of its own here is shown by its serialised form, so none is ever hidden.

use std::borrow::Cow;
use std::fmt::{self, Debug, Display};

use contend_trace::{
    Access, Blockage, CallStep, Class, FileId, LabelId, MAX_ARGUMENTS, Mark, Nanos, RequestStep, Sample, StackId,
    TaskStep, Tid, What, kernel, sampling,
};
use serde::{Serialize, Serializer};

use super::{Call, Names};
use crate::timeline::kernel_id;

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Value<'a> {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Bool(bool),
    Text(Cow<'a, str>),
    Time(u64),
    /// As text, since many readers of JSON round large numbers.
    #[serde(serialize_with = "hexadecimal")]
    Address(u64),
    Nested(serde_json::Value),
}

fn hexadecimal<S: Serializer>(address: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{address:#x}"))
}

impl Value<'_> {
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Value::Unsigned(number) | Value::Time(number) => Some(number as f64),
            Value::Signed(number) => Some(number as f64),
            Value::Float(number) => Some(number),
            Value::Bool(truth) => Some(f64::from(u8::from(truth))),
            _ => None,
        }
    }
}

impl Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Unsigned(number) | Value::Time(number) => write!(formatter, "{number}"),
            Value::Signed(number) => write!(formatter, "{number}"),
            Value::Float(number) => write!(formatter, "{number:?}"),
            Value::Bool(truth) => write!(formatter, "{truth}"),
            Value::Text(text) if text.is_empty() || text.contains([' ', '"', '=']) => write!(formatter, "{text:?}"),
            Value::Text(text) => formatter.write_str(text),
            Value::Address(address) => write!(formatter, "{address:#x}"),
            Value::Nested(value) => write!(formatter, "{value}"),
        }
    }
}

pub type Field<'a> = (Cow<'a, str>, Value<'a>);

/// Serialised as a map.
#[derive(Debug, Default)]
pub struct Fields<'a>(pub Vec<Field<'a>>);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

#[derive(Debug, Default)]
pub struct Record<'a> {
    pub kind: Cow<'static, str>,
    /// Of the marker, function, task, system call or sampled event.
    pub name: Option<&'a str>,
    /// The event marks the end of something that took this long.
    pub length: Option<Nanos>,
    pub stack: Option<StackId>,
    pub fields: Fields<'a>,
}

/// `SwitchIn` becomes `switch-in`.
fn kebab(name: &str) -> String {
    let word = |(at, letter): (usize, char)| {
        (at > 0 && letter.is_uppercase()).then_some('-').into_iter().chain(letter.to_lowercase())
    };
    name.char_indices().flat_map(word).collect()
}

fn variant<'a>(value: impl Debug) -> Value<'a> {
    Value::Text(kebab(&format!("{value:?}")).into())
}

fn number<'a>(value: impl Into<u64>) -> Value<'a> {
    Value::Unsigned(value.into())
}

fn nested<'a>(value: impl Serialize) -> Value<'a> {
    Value::Nested(serde_json::to_value(value).unwrap_or_default())
}

fn thread<'a>(tid: Tid) -> Value<'a> {
    number(kernel_id(tid))
}

fn text(text: &str) -> Value<'_> {
    Value::Text(text.into())
}

impl<'a> Record<'a> {
    fn new(kind: &'static str) -> Record<'a> {
        Record { kind: kind.into(), ..Record::default() }
    }

    fn named(self, name: Option<&'a str>) -> Record<'a> {
        Record { name, ..self }
    }

    fn lasting(self, length: impl Into<Option<Nanos>>) -> Record<'a> {
        Record { length: length.into(), ..self }
    }

    fn at(self, stack: StackId) -> Record<'a> {
        Record { stack: Some(stack), ..self }
    }

    fn with(mut self, field: &'a str, value: impl Into<Option<Value<'a>>>) -> Record<'a> {
        self.fields.0.extend(value.into().map(|value| (field.into(), value)));
        self
    }

    /// `task` is the label of the task that the event concerns, and `left` the call that it ends.
    pub(super) fn of(what: &What, names: &'a Names<'a>, task: Option<LabelId>, left: Option<&Call>) -> Record<'a> {
        let file = |id: FileId| names.catalog.files.get(&id).map(|file| text(&file.name));
        let left_block = || left.and_then(|call| names.block(call.block));
        match *what {
            What::Call(CallStep::Enter(block)) => Record::new("enter").named(names.block(block)),
            What::Call(CallStep::Exit) => {
                Record::new("exit").named(left_block()).lasting(left.and_then(|call| call.length))
            }
            What::Call(CallStep::Abandon) => Record::new("abandon").named(left_block()),
            What::Mark(ref mark) => Record::of_mark(mark, names, task),
            What::Start { parent, .. } => Record::new("start").with("parent", parent.map(thread)),
            What::Name(ref name) => Record::new("name").with("name", Value::Text(name.clone().into())),
            What::SwitchIn { .. } => Record::new("switch-in"),
            What::SwitchOut { still_runnable, .. } => {
                Record::new("switch-out").with("runnable", Value::Bool(still_runnable))
            }
            What::Sample(ref sample) => Record::of_sample(sample),
            What::Fault { stack, count, had_page } => {
                Record::new("fault").at(stack).with("count", number(count)).with("had_page", had_page.map(Value::Bool))
            }
            What::Look { stack, blockage } => {
                let look = Record::new("look").at(stack);
                match blockage {
                    Blockage::Futex { word, expected } => look
                        .named(Some("futex"))
                        .with("word", Value::Address(word.0))
                        .with("expected", number(expected)),
                    Blockage::Io { file: id } => look.named(Some("io")).with("file", id.and_then(file)),
                    _ => look.with("for", variant(blockage)),
                }
            }
            What::Wait(wait) => {
                let record = Record::of_hook("wait", wait.class, wait.stack, names).lasting(wait.length);
                let record = match wait.class {
                    Class::Join => record.with("thread", thread(Tid(wait.object as u32))),
                    Class::Read | Class::Write => {
                        record.with("file", file(FileId(wait.object as u32))).with("bytes", number(wait.detail))
                    }
                    Class::Sync => record.with("file", file(FileId(wait.object as u32))),
                    Class::Map => record.with("bytes", number(wait.detail)),
                    Class::Condition => {
                        record.with("object", Value::Address(wait.object)).with("mutex", Value::Address(wait.detail))
                    }
                    Class::Futex => {
                        record.with("object", Value::Address(wait.object)).with("expected", number(wait.detail))
                    }
                    _ => record.with("object", Value::Address(wait.object)),
                };
                let stands_for_more = wait.count != 1;
                record
                    .with("count", stands_for_more.then(|| number(wait.count)))
                    .with("total_ns", stands_for_more.then_some(Value::Time(wait.weight.0)))
            }
            What::Wake(wake) => Record::of_hook("wake", wake.class, wake.stack, names)
                .with("object", Value::Address(wake.object))
                .with("everyone", Value::Bool(wake.everyone))
                .with("cost_ns", Value::Time(wake.cost.0)),
            What::Experiment(ref experiment) => Record::new("experiment")
                .with("window_ns", Value::Time(experiment.window.0))
                .with("soloists", nested(&experiment.soloists))
                .with("blocks", nested(experiment.blocks.iter().map(|(_, id)| names.block(*id)).collect::<Vec<_>>())),
            What::Strip(strip) => Record::new("strip")
                .named(names.block(strip.block))
                .lasting(strip.length)
                .with("passes", number(strip.passes))
                .with("outside_ns", Value::Time(strip.outside.0))
                .with("company", Value::Address(strip.company.into())),
            What::Hold { length } => Record::new("hold").lasting(length),
            What::Observer { length, .. } => Record::new("observer").lasting(length),
            What::Usage(ref usage) => Record::new("usage")
                .with("running_ns", Value::Time(usage.running.0))
                .with("runnable_ns", Value::Time(usage.runnable.0))
                .with("allowed_cpus", nested(&usage.allowed_cpus)),
            What::Touch { stack, access } => Record::new("touch").at(stack).with("access", nested(shown(&access))),
            What::Kernel(ref event) => Record::of_kernel(event, names),
            What::Sampling(ref event) => match &**event {
                sampling::Event::Sample(chosen) => Record::of_sample(&chosen.sample)
                    .named(names.sampler(chosen.sampler))
                    .with("ip", chosen.ip.map(|ip| Value::Address(ip.0)))
                    .with("period", number(chosen.count))
                    .with("address", chosen.address.map(|address| Value::Address(address.0)))
                    .with("latency", chosen.latency.map(number))
                    .with("data_source", chosen.source.map(|source| Value::Address(source.0)))
                    .with("level", chosen.source.and_then(|source| source.level()).map(variant))
                    .with(
                        "registers",
                        (!chosen.registers.is_empty()).then(|| {
                            nested(chosen.registers.iter().map(|value| Value::Address(*value)).collect::<Vec<_>>())
                        }),
                    ),
            },
            What::Counters(ref event) => {
                let slice = Record::new("counters").with("cpu_time_ns", Value::Time(event.cpu_time.0));
                names.catalog.counters.iter().zip(&event.readings).fold(slice, |slice, (fact, (count, share))| {
                    slice.with(&fact.name, nested(serde_json::json!({ "count": count, "share": share })))
                })
            }
            _ => Record::of_any(what),
        }
    }

    fn of_hook(kind: &'static str, class: Class, stack: StackId, names: &'a Names<'a>) -> Record<'a> {
        let callee = names.stack(stack).and_then(|stack| stack.functions.first());
        Record::new(kind).named(callee.map(String::as_str)).at(stack).with("class", variant(class))
    }

    fn of_sample(sample: &Sample) -> Record<'a> {
        Record::new("sample")
            .at(sample.stack)
            .with("period_ns", (sample.period > Nanos::ZERO).then_some(Value::Time(sample.period.0)))
            .with("spin", sample.spin.map(nested))
            .with(
                "accesses",
                (!sample.accesses.is_empty()).then(|| nested(sample.accesses.iter().map(shown).collect::<Vec<_>>())),
            )
    }

    fn of_mark(mark: &Mark, names: &'a Names<'a>, task: Option<LabelId>) -> Record<'a> {
        let catalog = names.catalog;
        match *mark {
            Mark::Instant { label, arguments } => {
                let fields = Fields(names.arguments(label, arguments).collect());
                Record { fields, ..Record::new("instant") }.named(catalog.label_name(label))
            }
            Mark::Counter { label, value: bits } => {
                let typed = names.arguments(label, [bits; MAX_ARGUMENTS]).next();
                let value = typed.map_or(Value::Signed(bits as i64), |(_, value)| value);
                Record::new("counter").named(catalog.label_name(label)).with("value", value)
            }
            Mark::Request { label, id, step } => {
                let kind = match step {
                    RequestStep::Begin => "request-begin",
                    RequestStep::Pause => "request-pause",
                    RequestStep::Resume => "request-resume",
                    RequestStep::End => "request-end",
                };
                Record::new(kind).named(catalog.label_name(label)).with("id", number(id))
            }
            Mark::Task { task: key, step } => {
                let kind = match step {
                    TaskStep::Create(_) => "task-create",
                    TaskStep::Wake => "task-wake",
                    TaskStep::Run(_) => "task-run",
                    TaskStep::Suspend => "task-suspend",
                    TaskStep::End => "task-end",
                };
                Record::new(kind)
                    .named(task.and_then(|label| catalog.label_name(label)))
                    .with(Names::scheduler(key.scheduler), number(key.id))
            }
            Mark::Start => Record::new("region-start"),
            Mark::Stop => Record::new("region-stop"),
            _ => Record::of_any(mark),
        }
    }

    fn of_kernel(event: &kernel::Event, names: &'a Names<'a>) -> Record<'a> {
        let name = |id| names.catalog.kernel_name(id);
        match *event {
            kernel::Event::Woken { by, cpu } => {
                let by = match by {
                    kernel::Waker::Thread(tid) => Some(thread(tid)),
                    kernel::Waker::Outsider(id) => name(id).map(text),
                    kernel::Waker::Interrupt => Some(text("interrupt")),
                };
                Record::new("woken").with("by", by).with("from_cpu", number(cpu.0))
            }
            kernel::Event::Coverage { topic, on } => {
                Record::new("coverage").with("topic", variant(topic)).with("on", Value::Bool(on))
            }
            kernel::Event::Displaced { by } => Record::new("displaced").with("by", name(by).map(text)),
            kernel::Event::SystemCall { name: id, result, length, .. } => {
                Record::new("system-call").named(name(id)).lasting(length).with("result", Value::Signed(result))
            }
            kernel::Event::Fault { address, is_major, length, .. } => Record::new("page-fault")
                .lasting(length)
                .with("address", Value::Address(address.0))
                .with("major", Value::Bool(is_major)),
            kernel::Event::Interrupt { name: id, length, .. } => {
                Record::new("interrupt").named(name(id)).lasting(length)
            }
            _ => Record::of_any(event),
        }
    }

    /// For any variant of an enum.
    fn of_any(event: &impl Serialize) -> Record<'a> {
        use serde_json::Value as Json;
        let (kind, content) = match serde_json::to_value(event) {
            Ok(Json::String(kind)) => (kind, Json::Null),
            Ok(Json::Object(variant)) => variant.into_iter().next().unwrap_or_default(),
            _ => Default::default(),
        };
        let field = |(name, value): (String, Json)| match value {
            Json::String(text) => (name.into(), Value::Text(text.into())),
            value => (name.into(), Value::Nested(value)),
        };
        let fields = match content {
            Json::Null => Vec::new(),
            Json::Object(fields) => fields.into_iter().map(field).collect(),
            value => vec![field(("value".into(), value))],
        };
        Record { kind: kebab(&kind).into(), fields: Fields(fields), ..Record::default() }
    }
}

fn shown(Access { address, size, writes, atomic, .. }: &Access) -> String {
    format!(
        "{}{} {size} at {:#x}",
        if *atomic { "atomic " } else { "" },
        if *writes { "write" } else { "read" },
        address.0
    )
}
