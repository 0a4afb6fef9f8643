//! Items that make no sense, through every reader but the main analysis: threads, events, exports, requests and caches.

#![no_main]

#[path = "../../crates/contend-trace/tests/trace/nonsense.rs"]
mod nonsense;

use std::hint::black_box;
use std::io::sink;

use contend_analysis::query::{Filter, Focus, Meter, Names, Pattern, Query, Survey};
use contend_analysis::requests::{Options, Requests};
use contend_export::{Export, Painter, Paje, Perfetto};
use contend_trace::{Damage, Item, Nanos, Reader, Writer};

/// As the commands get them: with each step of a batch on its own.
fn unbatched(items: Vec<Item>) -> Vec<Item> {
    let file = Writer::new(Vec::new()).unwrap().items(items).unwrap();
    Reader::new(&file[..]).unwrap().unbatched().map(Result::unwrap).collect()
}

fn export<'a>(items: &[Item], mut query: Query<'a>, mut export: impl Export<'a>) {
    for mut item in items.iter().cloned() {
        let seen = query.take(&mut item);
        if let Item::Event(event) = &item {
            black_box(query.describe(event, &seen));
        }
        export.take(&query, Some((&item, seen))).unwrap();
    }
    query.finish();
    export.take(&query, None).and_then(|()| export.finish(&query)).unwrap();
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&[reader, variant], script)) = bytes.split_first_chunk() else { return };
    let (items, mut survey, damage) = (unbatched(nonsense::items(script)), Survey::default(), Damage::default());
    let all = || items.iter().cloned();
    all().for_each(|item| survey.take(item));
    let (names, span) = (Names::new(&survey.catalog), (variant & 1 == 1).then_some(Nanos::millis(10)));
    let filter = Filter { from: Nanos(span.map_or(0, |span| span.0 / 100)), to: span, ..Filter::default() };
    let query = Query::new(&filter, &survey, &names);
    match reader % 6 {
        0 => {
            let mut meter = Meter::new(query);
            all().for_each(|item| meter.take(item));
            black_box(meter.finish(damage));
        }
        1 => {
            let mut focus = Focus::new(query).illustrated(true);
            all().for_each(|item| focus.take(item));
            black_box(focus.finish(String::new(), damage));
        }
        2 => export(&items, query, Painter::new(Perfetto::new(&mut sink()))),
        3 => export(&items, query, Painter::new(Paje::new(&mut sink(), &std::env::temp_dir()))),
        4 => {
            let of = (variant & 2 == 2).then(|| Pattern::new("*"));
            let mut requests = Requests::new(Options { of, slower_than: None, show: Some(1), every: span });
            all().for_each(|item| _ = black_box(requests.take(item)));
            black_box(requests.finish(damage));
        }
        _ => {
            let mut caches = contend_analysis::cache::Analysis::default();
            for item in all() {
                if let Item::Definition(definition) = item {
                    caches.define(definition);
                }
            }
            black_box(caches.report(damage));
        }
    }
});
