//! Events whose records have one layout, and the rings that they share.
//!
//! Inherited events can be mapped only per CPU, so there is one ring for each, and a copy of every event for each.

use std::io;
use std::ops::Range;

use contend_trace::{Cpu, Tid};

use super::event::{Attributes, Event};
use super::record::{self, Layout, Record};
use super::ring::Ring;
use crate::host::topology;

/// One kind of event to open.
#[derive(Clone)]
pub struct Request {
    pub attributes: Attributes,
    /// An event that must lead its group.
    pub leader: Option<Attributes>,
    /// Where its unit exists, if not on every CPU.
    pub cpus: Option<Vec<Cpu>>,
}

impl From<Attributes> for Request {
    fn from(attributes: Attributes) -> Request {
        Request { attributes, leader: None, cpus: None }
    }
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// This thread, and so every process that it starts from now on.
    Children,
    /// These threads, and those that they start.
    Threads(&'a [Tid]),
}

struct Opened {
    request: usize,
    event: Event,
    _leader: Option<Event>,
}

pub struct Channel {
    layout: Layout,
    rings: Vec<(Cpu, Ring)>,
    /// The first ones own the rings, in their order.
    events: Vec<Opened>,
    /// Threads for which there were no descriptors.
    pub threads_missed: usize,
}

/// The records of one round, in order of time.
#[derive(Default)]
pub struct Batch {
    layout: Layout,
    bytes: Vec<u8>,
    index: Vec<(u64, Cpu, Range<usize>)>,
    /// Of the fullest ring, from 0 to 1.
    pub fullness: f64,
}

impl Batch {
    pub fn records(&self) -> impl Iterator<Item = (Cpu, Record<'_>)> {
        self.index.iter().filter_map(|(_, cpu, range)| Some((*cpu, self.layout.parse(&self.bytes[range.clone()])?)))
    }
}

impl Channel {
    /// The requests must agree on their clock and on the fields of their records. Each ring has `pages` pages, a power
    /// of two, or fewer if locked memory is short.
    pub fn open(requests: &[Request], scope: Scope<'_>, pages: usize) -> io::Result<Channel> {
        let tids = match scope {
            Scope::Children => &[Tid(0)],
            Scope::Threads(tids) => tids,
        };
        let layout = Layout::of(&requests.first().ok_or(io::ErrorKind::InvalidInput)?.attributes);
        let mut channel = Channel { layout, rings: Vec::new(), events: Vec::new(), threads_missed: 0 };
        let cpus = topology::online_cpus();
        for &tid in tids {
            match channel.add(requests, tid, &cpus, pages) {
                Ok(()) => {}
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(error) if channel.events.is_empty() => return Err(error),
                Err(_) => channel.threads_missed += 1,
            }
        }
        if channel.events.is_empty() { Err(io::Error::from_raw_os_error(libc::ESRCH)) } else { Ok(channel) }
    }

    /// Opens all of one thread's events, or none.
    fn add(&mut self, requests: &[Request], tid: Tid, cpus: &[Cpu], pages: usize) -> io::Result<()> {
        let (mut owners, mut others) = (Vec::<(Cpu, Opened)>::new(), Vec::new());
        for &cpu in cpus {
            let is_here = |(_, request): &(_, &Request)| request.cpus.as_ref().is_none_or(|own| own.contains(&cpu));
            for (index, request) in requests.iter().enumerate().filter(is_here) {
                let is_owner = self.rings.is_empty() && owners.last().is_none_or(|(last, _)| *last != cpu);
                if is_owner { &mut owners } else { &mut others }.push((cpu, open(index, request, tid, cpu)?));
            }
        }
        let rings = if self.rings.is_empty() { map_all(&owners, pages)? } else { Vec::new() };
        for (cpu, opened) in &others {
            let owner = match self.rings.binary_search_by_key(cpu, |(cpu, _)| *cpu) {
                Ok(index) => &self.events[index],
                Err(_) => &owners[owners.partition_point(|(own, _)| own < cpu)].1,
            };
            opened.event.write_to(&owner.event)?;
        }
        self.rings.extend(rings);
        self.events.extend(owners.into_iter().chain(others).map(|(_, opened)| opened));
        Ok(())
    }

    /// In bytes, for each CPU.
    pub fn ring_size(&self) -> usize {
        self.rings.first().map_or(0, |(_, ring)| ring.capacity())
    }

    /// Every copy of the request with this index.
    pub fn events(&self, request: usize) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(move |opened| opened.request == request).map(|opened| &opened.event)
    }

    pub fn switch(&self, request: usize, on: bool) {
        self.events(request).for_each(|event| event.switch(on));
    }

    pub fn drain(&mut self, batch: &mut Batch) {
        batch.bytes.clear();
        batch.index.clear();
        (batch.layout, batch.fullness) = (self.layout, 0.0);
        for (cpu, ring) in &mut self.rings {
            let start = batch.bytes.len();
            ring.drain(&mut batch.bytes);
            batch.fullness = batch.fullness.max((batch.bytes.len() - start) as f64 / ring.capacity() as f64);
            let time = |range: &Range<usize>| self.layout.time(&batch.bytes[range.clone()]).unwrap_or(0);
            batch.index.extend(record::split(&batch.bytes, start).map(|range| (time(&range), *cpu, range)));
        }
        batch.index.sort_by_key(|(time, ..)| *time);
    }
}

fn open(index: usize, request: &Request, tid: Tid, cpu: Cpu) -> io::Result<Opened> {
    let open = |mut attributes: Attributes, leader| {
        attributes.set_inherit(1);
        Event::open(&attributes, Some(tid), Some(cpu), leader)
    };
    let leader = request.leader.map(|attributes| open(attributes, None)).transpose()?;
    let event = open(request.attributes, leader.as_ref())?;
    Ok(Opened { request: index, event, _leader: leader })
}

/// The allowance of locked memory is shared by all of a user's recordings, so the rings shrink until they fit.
fn map_all(owners: &[(Cpu, Opened)], pages: usize) -> io::Result<Vec<(Cpu, Ring)>> {
    const FEWEST_PAGES: usize = 4;
    let map = |pages| owners.iter().map(|(cpu, owner)| Some((*cpu, Ring::map(&owner.event, pages).ok()?))).collect();
    std::iter::successors(Some(pages), |pages| (*pages > FEWEST_PAGES).then_some(pages / 2))
        .find_map(map)
        .ok_or(io::Error::from_raw_os_error(libc::ENOMEM))
}
