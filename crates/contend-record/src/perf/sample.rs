//! The fields of a sample record, in the order of the kernel's `perf_output_sample`.

use perf_event_open_sys::bindings as sys;

use super::Snapshot;
use super::fields::Fields;
use super::record::{Header, Layout};

/// A field that the event did not ask for is `None`, or empty.
#[derive(Default)]
pub struct Sample<'a> {
    pub ip: Option<u64>,
    /// Otherwise `ip` is in a kernel.
    pub is_user: bool,
    /// `ip` is the very instruction that caused the event.
    pub is_exact: bool,
    /// What was accessed, faulted on or watched.
    pub address: Option<u64>,
    /// Which event took it.
    pub id: Option<u64>,
    pub period: Option<u64>,
    /// A tracepoint's record, which begins with the tracepoint's id.
    pub raw: &'a [u8],
    /// For a memory access, its latency in cycles.
    pub weight: Option<u64>,
    /// The kernel's `perf_mem_data_src`.
    pub data_source: Option<u64>,
    /// Of the page at `address`; zero if there was none.
    page_size: Option<u64>,
    call_chain: &'a [u8],
    /// Each with the mask that says which they are.
    user_registers: (u64, &'a [u8]),
    interrupt_registers: (u64, &'a [u8]),
    stack: &'a [u8],
}

impl<'a> Sample<'a> {
    pub(super) fn parse(layout: &Layout, header: Header, mut fields: Fields<'a>) -> Option<Sample<'a>> {
        let word =
            |fields: &mut Fields<'_>, field| if layout.has(field) { fields.word().map(Some) } else { Some(None) };
        let skip = |fields: &mut Fields<'_>, skipped: &[u32]| {
            fields.words(skipped.iter().filter(|field| layout.has(**field)).count() as u64).map(drop)
        };
        let (is_user, is_exact) = (header.is_user(), header.flags & sys::PERF_RECORD_MISC_EXACT_IP != 0);
        let (mut sample, fields) = (Sample { is_user, is_exact, ..Sample::default() }, &mut fields);
        skip(fields, &[sys::PERF_SAMPLE_IDENTIFIER])?;
        sample.ip = word(fields, sys::PERF_SAMPLE_IP)?;
        // The header gives the level at the interrupt, which may have changed since the sampled instruction.
        if let Some(ip) = sample.ip.filter(|_| header.is_user() || header.mode() == sys::PERF_RECORD_MISC_KERNEL) {
            sample.is_user = ip.cast_signed() >= 0;
        }
        skip(fields, &[sys::PERF_SAMPLE_TID, sys::PERF_SAMPLE_TIME])?;
        sample.address = word(fields, sys::PERF_SAMPLE_ADDR)?;
        sample.id = word(fields, sys::PERF_SAMPLE_ID)?;
        skip(fields, &[sys::PERF_SAMPLE_STREAM_ID, sys::PERF_SAMPLE_CPU])?;
        sample.period = word(fields, sys::PERF_SAMPLE_PERIOD)?;
        if layout.has(sys::PERF_SAMPLE_READ) {
            skip_reading(layout.read_format, fields)?;
        }
        if let Some(depth) = word(fields, sys::PERF_SAMPLE_CALLCHAIN)? {
            sample.call_chain = fields.words(depth)?;
        }
        if layout.has(sys::PERF_SAMPLE_RAW) {
            let size = fields.half()?;
            sample.raw = fields.bytes(size.into())?;
        }
        if let Some(branches) = word(fields, sys::PERF_SAMPLE_BRANCH_STACK)? {
            let has = |flag: u32| u64::from(layout.branch_format & u64::from(flag) != 0);
            fields.words(has(sys::PERF_SAMPLE_BRANCH_HW_INDEX))?;
            fields.words(branches.checked_mul(3 + has(sys::PERF_SAMPLE_BRANCH_COUNTERS))?)?;
        }
        if let Some(abi) = word(fields, sys::PERF_SAMPLE_REGS_USER)? {
            sample.user_registers = registers(abi, layout.user_registers, fields)?;
        }
        if let Some(room @ 1..) = word(fields, sys::PERF_SAMPLE_STACK_USER)? {
            sample.stack = fields.bytes(room)?.get(..usize::try_from(fields.word()?).ok()?)?;
        }
        // The structured weight has the access's latency in its lower half, and the pipeline's above.
        let bits = if layout.has(sys::PERF_SAMPLE_WEIGHT) { u64::MAX } else { u32::MAX.into() };
        sample.weight = word(fields, sys::PERF_SAMPLE_WEIGHT | sys::PERF_SAMPLE_WEIGHT_STRUCT)?.map(|all| all & bits);
        sample.data_source = word(fields, sys::PERF_SAMPLE_DATA_SRC)?;
        skip(fields, &[sys::PERF_SAMPLE_TRANSACTION])?;
        if let Some(abi) = word(fields, sys::PERF_SAMPLE_REGS_INTR)? {
            sample.interrupt_registers = registers(abi, layout.interrupt_registers, fields)?;
        }
        if layout.has(sys::PERF_SAMPLE_DATA_PAGE_SIZE) {
            skip(fields, &[sys::PERF_SAMPLE_PHYS_ADDR, sys::PERF_SAMPLE_CGROUP])?;
            sample.page_size = fields.word();
        }
        Some(sample)
    }

    /// The thread's user-level state, if the event asked for it and the program is a 64-bit one.
    pub fn snapshot(&self) -> Option<Snapshot<'a>> {
        let of = |(mask, words)| Snapshot::new(self.address.unwrap_or(0), mask, words, self.stack);
        let mut snapshot = of(self.user_registers).or_else(|| of(self.interrupt_registers).filter(|_| self.is_user))?;
        snapshot.had_page = self.page_size.map(|size| size > 0);
        Some(snapshot)
    }

    pub fn has_stack_copy(&self) -> bool {
        !self.stack.is_empty()
    }

    /// The kernel's own walk of the stack, innermost first: each address, and whether it is of the user's level.
    pub fn call_chain(&self) -> impl Iterator<Item = (u64, bool)> {
        let (mut chain, mut is_user) = (Fields(self.call_chain), self.is_user);
        std::iter::from_fn(move || chain.word()).filter_map(move |entry| {
            if entry >= sys::PERF_CONTEXT_MAX {
                is_user = entry == sys::PERF_CONTEXT_USER;
            }
            (entry < sys::PERF_CONTEXT_MAX).then_some((entry, is_user))
        })
    }
}

fn registers<'a>(abi: u64, mask: u64, fields: &mut Fields<'a>) -> Option<(u64, &'a [u8])> {
    let words =
        fields.words(if abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_NONE) { 0 } else { mask.count_ones().into() })?;
    Some((if abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_64) { mask } else { 0 }, words))
}

fn skip_reading(format: u64, fields: &mut Fields<'_>) -> Option<()> {
    let count = |flags: u32| u64::from((format & u64::from(flags)).count_ones());
    let members = if count(sys::PERF_FORMAT_GROUP) == 1 { fields.word()? } else { 1 };
    fields.words(count(sys::PERF_FORMAT_TOTAL_TIME_ENABLED | sys::PERF_FORMAT_TOTAL_TIME_RUNNING))?;
    fields.words(members.checked_mul(1 + count(sys::PERF_FORMAT_ID | sys::PERF_FORMAT_LOST))?).map(drop)
}
