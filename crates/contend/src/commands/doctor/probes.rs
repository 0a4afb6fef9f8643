//! Measures the agent's probes, by recording a copy of Contend that calls each beside a twin that has none.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use contend_record::costs::Sweep;
use contend_record::costs::fit::{sweep_steps, time};
use contend_trace::sampling::Observation;

/// Those that one recording measures. Under `--probe`, a program that starts would also wait for the recorder.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Batch {
    Probes,
    Starts,
}

const SWEEP: Duration = Duration::from_millis(100);

type Lock = unsafe extern "C" fn(*mut libc::pthread_mutex_t) -> i32;
type Read = unsafe extern "C" fn(i32, *mut libc::c_void, usize) -> isize;

pub fn measure() -> Vec<(Observation, Result<Sweep, String>)> {
    let record = |batch: &str, options: &[&str]| {
        let (own, folder) = (std::env::current_exe().ok()?, tempfile::tempdir().ok()?);
        let mut command = Command::new(&own);
        command.args(["record", "--no-solo", "--kernel", "off", "-o"]).arg(folder.path().join("trace")).args(options);
        command.arg("--").arg(&own).args(["doctor", "--as-subject", batch]).stdin(Stdio::null());
        serde_json::from_slice::<BTreeMap<Observation, Option<Sweep>>>(&command.output().ok()?.stdout).ok()
    };
    let batches = [record("probes", &["--probe", "contend_doctor_probed"]), record("starts", &[])];
    let mut sweeps: BTreeMap<_, _> = batches.into_iter().flatten().flatten().collect();
    let reason = "it could not be placed in a copy of Contend, or costs too little to tell.";
    let result = |observation| {
        let sweep = sweeps.remove(&observation).flatten().filter(|sweep| sweep.fit.low_ns > 0.0);
        (observation, sweep.ok_or_else(|| reason.into()))
    };
    use Observation::*;
    [LockHook, HookRecord, CallEvent, Marker, ProgramStart].map(result).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn contend_doctor_probed(value: u64) -> u64 {
    black_box(value).wrapping_mul(7) ^ black_box(1)
}

#[inline(never)]
extern "C" fn unprobed(value: u64) -> u64 {
    black_box(value).wrapping_mul(7) ^ black_box(2)
}

/// The C library's own function, past the agent's hook.
fn unhooked(name: &CStr) -> Option<*mut libc::c_void> {
    // SAFETY: both names end in a zero, and the library is loaded already.
    let address = unsafe {
        let library = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        (!library.is_null()).then(|| libc::dlsym(library, name.as_ptr()))?
    };
    (!address.is_null()).then_some(address)
}

/// `twins` are without the probe, and with it.
fn compare<T: Copy>(steps: u32, events_per_step: f64, twins: [T; 2], mut step: impl FnMut(T)) -> Option<Sweep> {
    sweep_steps(SWEEP, (steps, events_per_step), |steps, is_observed| {
        let twin = black_box(twins[usize::from(is_observed)]);
        Some(time(|| (0..steps).for_each(|_| step(twin))))
    })
}

fn lock() -> Option<Sweep> {
    let mut mutex = libc::PTHREAD_MUTEX_INITIALIZER;
    let real = [unhooked(c"pthread_mutex_lock")?, unhooked(c"pthread_mutex_unlock")?];
    // SAFETY: those are the functions' types.
    let real: [Lock; 2] = unsafe { std::mem::transmute(real) };
    let twins = [real, [libc::pthread_mutex_lock, libc::pthread_mutex_unlock]];
    // SAFETY: the mutex is valid, and is locked before it is unlocked.
    compare(20_000, 1.0, twins, |pair| pair.into_iter().for_each(|call| _ = unsafe { call(&mut mutex) }))
}

fn timed_call() -> Option<Sweep> {
    let (file, mut byte) = (std::fs::File::open("/dev/zero").ok()?, 0u8);
    // SAFETY: that is the function's type.
    let real: Read = unsafe { std::mem::transmute(unhooked(c"read")?) };
    // SAFETY: there is room for the one byte.
    compare(1000, 1.0, [real, libc::read], |read| _ = unsafe { read(file.as_raw_fd(), (&raw mut byte).cast(), 1) })
}

fn program_start() -> Option<Sweep> {
    compare(4, 1.0, [false, true], |has_agent| {
        let mut command = Command::new("/bin/true");
        _ = if has_agent { &mut command } else { command.env_remove("LD_PRELOAD") }.status();
    })
}

pub fn measure_here(batch: Batch) -> BTreeMap<Observation, Option<Sweep>> {
    if let Batch::Starts = batch {
        return [(Observation::ProgramStart, program_start())].into();
    }
    // The hooks stand aside until a program has had a second thread.
    _ = std::thread::Builder::new().spawn(|| ()).map(|thread| thread.join());
    let functions: [extern "C" fn(u64) -> u64; 2] = [unprobed, contend_doctor_probed];
    let markers: [fn(); 2] = [|| black_box(()), || drop(contend_marker::span!("doctor"))];
    [
        (Observation::LockHook, lock()),
        (Observation::HookRecord, timed_call()),
        (Observation::CallEvent, compare(2000, 2.0, functions, |function| _ = function(1))),
        (Observation::Marker, compare(2000, 2.0, markers, |marker| marker())),
    ]
    .into()
}
