//! What is known by name about the types of C, C++ and Rust libraries.

use gimli::constants as dw;

use crate::dwarf::Entry;

/// Locks, and the other objects that threads wait on, whose names are unambiguous.
#[rustfmt::skip]
const C_LOCKS: &[&str] = &[
    "pthread_mutex_t", "pthread_rwlock_t", "pthread_spinlock_t", "pthread_cond_t", "pthread_barrier_t",
    "pthread_once_t", "sem_t", "mtx_t", "cnd_t", "omp_lock_t", "omp_nest_lock_t", "__libc_lock_t", "_IO_lock_t",
];

/// These count only inside [`NAMESPACES`]: a program's own `Mutex` has fields that its authors know.
#[rustfmt::skip]
const LIBRARY_LOCKS: &[&str] = &[
    "mutex", "recursive_mutex", "timed_mutex", "recursive_timed_mutex", "shared_mutex", "shared_timed_mutex",
    "condition_variable", "condition_variable_any", "counting_semaphore", "barrier", "latch", "once_flag",
    "Mutex", "RwLock", "ReentrantMutex", "ReentrantLock", "RawMutex", "RawRwLock", "Condvar", "Barrier", "Once",
];

#[rustfmt::skip]
const NAMESPACES: &[&str] = &[
    "std", "__gnu_cxx", "boost", "absl", "core", "alloc", "hashbrown", "lock_api", "parking_lot", "parking_lot_core",
    "crossbeam_utils", "once_cell", "lazy_static", "spin",
];

/// Library types that stand for the value inside them, so a path carries on into that value.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "array", "atomic", "UnsafeCell", "SyncUnsafeCell", "Cell", "RefCell", "ManuallyDrop", "MaybeDangling",
    "MaybeUninit", "ArcInner", "RcInner", "CachePadded", "OnceLock", "OnceCell", "LazyLock", "Lazy", "Data", "Pin",
    "Wrapping",
];

/// The fields in which wrappers keep their value.
const WRAPPED_FIELDS: &[&str] =
    &["_M_elems", "__elems_", "_M_i", "value", "data", "pointer", "__pointer", "cell", "__0"];

pub(super) fn base_name(name: &str) -> &str {
    name.split('<').next().unwrap_or(name)
}

pub(super) fn is_lock(name: &str, entry: &Entry<'_>) -> bool {
    C_LOCKS.contains(&name) || (LIBRARY_LOCKS.contains(&base_name(name)) && owns(entry))
}

/// True if the type or function is declared in a library's namespace.
pub(super) fn owns(entry: &Entry<'_>) -> bool {
    let outermost = entry.containers().last().filter(|container| container.tag() == dw::DW_TAG_namespace);
    outermost.and_then(|namespace| namespace.name()).is_some_and(|name| NAMESPACES.contains(&name.as_str()))
}

pub(super) fn is_wrapped_value(type_name: &str, field: &str) -> bool {
    WRAPPERS.contains(&type_name) && WRAPPED_FIELDS.contains(&field)
}

/// The library types whose fields are public.
pub(super) fn has_public_fields(type_name: &str) -> bool {
    matches!(type_name, "pair" | "Range")
}
