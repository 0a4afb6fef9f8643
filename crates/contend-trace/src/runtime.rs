//! Which libraries are part of the platform rather than of the user's program.

const SYSTEM: &[&str] = &[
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
    "libc++abi",
    "libatomic",
    "libgfortran",
    "libjemalloc",
    "libtcmalloc",
    "libmimalloc",
    "libasan",
    "libtsan",
    "libtbb",
    "libtbbmalloc",
    "libstd-",
    "contend-agent",
];
const OPENMP: &[&str] = &["libgomp", "libomp", "libiomp"];
const MESSAGE_PASSING: &[&str] = &[
    "libmpi",
    "libmpich",
    "libmpifort",
    "libopen-pal",
    "libopen-rte",
    "libpmix",
    "mca_",
    "libucp",
    "libuct",
    "libfabric",
];

/// A stem must end a word: `librt.so.1` is `librt`, and `librtmp.so.1` is not.
fn is_any(stems: &[&str], file_name: &str) -> bool {
    let ends_word = |stem: &str, rest: &str| stem.ends_with(['-', '_']) || !rest.starts_with(char::is_alphabetic);
    stems.iter().any(|stem| file_name.strip_prefix(stem).is_some_and(|rest| ends_word(stem, rest)))
}

pub fn is_libc(file_name: &str) -> bool {
    is_any(&["libc.so", "libc-2"], file_name)
}

pub fn is_openmp(file_name: &str) -> bool {
    is_any(OPENMP, file_name)
}

/// Whether a rank waits for the others in this library, mostly by spinning.
pub fn is_message_passing(file_name: &str) -> bool {
    is_any(MESSAGE_PASSING, file_name)
}

/// Time in such a library is reported at the code that called it.
pub fn is_runtime_library(file_name: &str) -> bool {
    [SYSTEM, OPENMP, MESSAGE_PASSING].iter().any(|stems| is_any(stems, file_name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_that_only_begins_like_the_platforms_is_the_users() {
        for name in ["librt.so.1", "libiomp5.so", "libgomp-a34b3233.so.1", "ld-linux-x86-64.so.2", "libmpi_cxx.so"] {
            assert!(is_runtime_library(name), "{name}");
        }
        for name in ["librte_eal.so.23", "libompl.so.17", "libdlib.so.19", "libmpir.so.23"] {
            assert!(!is_runtime_library(name), "{name}");
        }
    }
}
