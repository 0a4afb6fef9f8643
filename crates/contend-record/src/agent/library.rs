//! Puts the embedded agent where the loader can find it.
//!
//! It stays there, named by its content, so that a child that outlives the recording or changes its user can still
//! load it. Only its owner can write to the folder.

use std::fs::{self, DirBuilder, Permissions};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{StatVfsMountFlags, statvfs};

static AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcontend_agent.so"));

pub const FILE_NAME: &str = "contend-agent.so";

pub struct Library {
    /// For `LD_PRELOAD`. glibc replaces `$PLATFORM` in it, so a 32-bit program gets an empty library rather than a
    /// warning. musl does not, and skips it in silence.
    pub preload: PathBuf,
}

impl Library {
    /// On failure, the line for the list of what is missing.
    pub fn install() -> Result<Library, String> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from);
        let cache = variable("XDG_CACHE_HOME").or(variable("HOME").map(|home| home.join(".cache")));
        let places =
            [Some("/tmp".into()), Some("/var/tmp".into()), variable("TMPDIR"), variable("XDG_RUNTIME_DIR"), cache];
        let place = places.into_iter().flatten().find_map(|place| install_under(&place).ok());
        place.map(|folder| Library { preload: folder.join("on-$PLATFORM.so") }).ok_or_else(|| {
            "Lock waits and solo windows: no folder allows both writing and executing the agent. Point TMPDIR at one.".into()
        })
    }
}

fn install_under(place: &Path) -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let home = place.join(format!("contend-{user}"));
    let splits_preload = place.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte));
    if splits_preload || place.is_relative() || statvfs(place)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    if DirBuilder::new().mode(0o700).create(&home).is_ok() {
        fs::set_permissions(&home, Permissions::from_mode(0o755))?;
    }
    let found = fs::symlink_metadata(&home)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let folder = home.join(format!("{:016x}", rustc_hash::FxBuildHasher.hash_one(AGENT)));
    if DirBuilder::new().mode(0o700).create(&folder).is_ok() {
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
    }
    for (name, content, platforms) in [
        // The empty platform is for a script that lets the shell expand the variable.
        (FILE_NAME, AGENT, &["x86_64", "haswell", "xeon_phi", ""][..]),
        ("empty-32.so", &empty_32_bit_library(), &["i386", "i486", "i586", "i686"]),
    ] {
        if !fs::read(folder.join(name)).is_ok_and(|existing| existing == content) {
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(content)?;
            draft.as_file().set_permissions(Permissions::from_mode(0o444))?;
            draft.persist(folder.join(name))?;
        }
        for link in platforms.iter().map(|platform| folder.join(format!("on-{platform}.so"))) {
            symlink(name, &link).or_else(|_| fs::metadata(&link).map(drop))?;
        }
    }
    Ok(folder)
}

/// The least that an i386 loader accepts: one segment, and a dynamic section with no symbols.
fn empty_32_bit_library() -> Vec<u8> {
    const DYNAMIC: u32 = 52 + 3 * 32;
    const TABLES: u32 = DYNAMIC + 40;
    const END: u32 = TABLES + 32;
    let header = [0x464c_457f, 0x0001_0101, 0, 0, 3 | 3 << 16, 1, 0, 52, 0, 0, 52 | 32 << 16, 3, 0];
    let load = [1, 0, 0, 0, END, END, 6, 4096];
    let dynamic = [2, DYNAMIC, DYNAMIC, DYNAMIC, 40, 40, 6, 4];
    let stack_not_executable = [0x6474_e551, 0, 0, 0, 0, 0, 6, 16];
    let entries = [5, TABLES, 6, TABLES, 10, 1, 11, 16, 0, 0];
    [&header[..], &load, &dynamic, &stack_not_executable, &entries, &[0; 8]]
        .concat()
        .into_iter()
        .flat_map(u32::to_le_bytes)
        .collect()
}
