//! Which libraries are part of the platform rather than of the user's program.

const LIBRARIES: &[&str] = &[
    "[vdso]",
    "[kernel]",
    "ld-",
    "libc.so",
    "libc-2",
    "libm.so",
    "libm-2",
    "libpthread",
    "libdl",
    "librt",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libgomp",
    "libomp",
    "libiomp",
    "libatomic",
    "libgfortran",
    "libjemalloc",
    "libtcmalloc",
    "libmimalloc",
    "libasan",
    "libtsan",
    "libtbb",
    "libmpi.",
    "libmpi_",
    "libmpich",
    "libopen-pal",
    "libopen-rte",
    "libpmix",
    "mca_",
    "libucp",
    "libuct",
    "libfabric",
    "libstd-",
    "contend-agent",
];

/// Time in such a library is reported at the code that called it.
pub fn is_runtime_library(file_name: &str) -> bool {
    LIBRARIES.iter().any(|prefix| file_name.starts_with(prefix))
}
