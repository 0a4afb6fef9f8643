//! Records the spans and events of the `tracing` crate as markers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Mutex;

use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id};
use tracing_core::{Event, Metadata, Subscriber, callsite};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::Argument;
use crate::site::{self, Site};

/// The field that makes a span a request.
const REQUEST_ID: &str = "request_id";

/// A layer for `tracing-subscriber`.
///
/// Each stay in a span is a span of Contend's, so an instrumented future has one for each poll. A span with an integer
/// field `request_id` is also a request, from its creation to its close. An event keeps its first four fields. The
/// group of either is its target.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(contend_marker::ContendLayer).init();
/// let _request = tracing::info_span!("get", request_id = 7).entered();
/// tracing::info!(rows = 3, "done");
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct ContendLayer;

/// A call site, a kind of marker, and the types of the fields, which may differ from one pass to the next.
type Key = (callsite::Identifier, u32, u32);

fn site_of(metadata: &'static Metadata<'static>, kind: u32, fields: &Fields) -> &'static Site {
    static ALL: Mutex<Option<HashMap<Key, &'static Site>>> = Mutex::new(None);
    thread_local!(static KNOWN: RefCell<HashMap<Key, &'static Site>> = RefCell::default());
    let key = || (metadata.callsite(), kind, fields.types);
    let make = || {
        let names = fields.names[..fields.count].join("\n");
        let strings = [metadata.name(), metadata.target(), &names, metadata.file().unwrap_or_default()];
        let strings = strings.map(|text| &*Box::leak(format!("{text}\0").into_boxed_str()));
        &*Box::leak(Box::new(Site::new(kind, fields.count as u32, metadata.line().unwrap_or(0), strings)))
    };
    let shared = || {
        *ALL.lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
            .get_or_insert_with(HashMap::new)
            .entry(key())
            .or_insert_with(make)
    };
    KNOWN.try_with(|known| *known.borrow_mut().entry(key()).or_insert_with(shared)).unwrap_or_else(|_| shared())
}

fn is_recording() -> bool {
    static SITE: Site = Site::unnamed(site::TEXT);
    SITE.is_on()
}

#[derive(Default)]
struct Fields {
    count: usize,
    names: [&'static str; 4],
    types: u32,
    values: [u64; 4],
}

impl Fields {
    fn add(&mut self, field: &Field, value: impl FnOnce() -> (u32, u64)) {
        if let Some(name) = self.names.get_mut(self.count) {
            let (kind, bits) = value();
            (*name, self.values[self.count]) = (field.name(), bits);
            (self.types, self.count) = (self.types | kind << (4 * self.count), self.count + 1);
        }
    }
}

macro_rules! visits {
    ($($method:ident $type:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.add(field, || value.contend_bits());
        }
    )*};
}

impl Visit for Fields {
    visits!(record_u64 u64, record_i64 i64, record_f64 f64, record_bool bool, record_str &str);

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, || format!("{value:?}").contend_bits());
    }
}

struct RequestId(Option<u64>);

impl Visit for RequestId {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0 = self.0.or((field.name() == REQUEST_ID).then_some(value));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.record_u64(field, value as u64);
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}

/// Makes the `marks`, of which those for requests apply only if the span is one.
fn mark<S: Subscriber + for<'a> LookupSpan<'a>>(id: &Id, context: &Context<'_, S>, marks: &[u32]) {
    let Some(span) = is_recording().then(|| context.span(id)).flatten() else { return };
    let request = span.extensions().get::<RequestId>().and_then(|request| request.0);
    for &kind in marks {
        if let Some(value) = if kind < site::REQUEST_BEGIN { Some(0) } else { request } {
            site_of(span.metadata(), kind, &Fields::default()).mark(|| [value, 0, 0, 0]);
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for ContendLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if let Some(span) =
            (is_recording() && attributes.fields().field(REQUEST_ID).is_some()).then(|| context.span(id)).flatten()
        {
            let mut request = RequestId(None);
            attributes.record(&mut request);
            span.extensions_mut().replace(request);
            mark(id, &context, &[site::REQUEST_BEGIN, site::REQUEST_PAUSE]);
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        mark(id, &context, &[site::REQUEST_RESUME, site::SPAN_BEGIN]);
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        mark(id, &context, &[site::SPAN_END, site::REQUEST_PAUSE]);
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        mark(&id, &context, &[site::REQUEST_END]);
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        // The fields of a group that is off are not even formatted.
        if is_recording() && site_of(event.metadata(), site::INSTANT, &fields).is_on() {
            event.record(&mut fields);
            let site = site_of(event.metadata(), site::INSTANT, &fields);
            if site.is_on() {
                site.emit(fields.types, fields.values);
            }
        }
    }
}
