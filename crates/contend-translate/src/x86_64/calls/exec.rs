//! `execve`: the next program runs under a new translator if it can, and otherwise as it is.

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::atomic::Ordering::Relaxed;

use contend_abi::accesses::Moment;

use super::{Arguments, files};
use crate::handover::{self, Handover, Invitation, Refusal, TRANSLATOR};
use crate::note::Note;
use crate::x86_64::kernel::{self, Errno, NOT_YET, Outcome, address_of_mut};
use crate::x86_64::outbox::header;
use crate::x86_64::process::{Process, fixed, root_directory};
use crate::x86_64::thread::Thread;

/// The program's call, as `execveat` takes it.
#[derive(Clone, Copy)]
struct Request<'a> {
    folder: i32,
    path: &'a [u8],
    arguments: u64,
    environment: u64,
}

impl Request<'_> {
    /// The name that the kernel would give the program.
    fn name(&self) -> OsString {
        let mut name = OsString::new();
        if self.folder != libc::AT_FDCWD && !self.path.starts_with(b"/") {
            name.push(format!("/dev/fd/{}{}", self.folder, if self.path.is_empty() { "" } else { "/" }));
        }
        name.push(OsStr::from_bytes(self.path));
        name
    }
}

fn strings(list: u64) -> Result<Vec<OsString>, Errno> {
    let addresses = (list..).step_by(8).take_while(|_| list != 0).map(kernel::read::<u64>);
    addresses
        .take_while(|address| *address != Ok(0))
        .map(|address| Ok(OsStr::from_bytes(kernel::string(address?)?).into()))
        .collect()
}

impl Process {
    /// Why a new translator could not start, or could not reach the recorder.
    fn hindrance(&self) -> Option<&'static str> {
        const GET_MDWE: u64 = 66;
        let mut status = [0u8; size_of::<libc::shmid_ds>()];
        let status = [fixed().segment_id as u64, libc::IPC_STAT as u64, address_of_mut(&mut status)];
        if self.has_seccomp_filter {
            Some("it inherits a seccomp filter")
        } else if kernel::own(libc::SYS_shmctl, status).is_err() {
            Some("it runs as another user or in another IPC namespace")
        } else if kernel::own(libc::SYS_prctl, [GET_MDWE]).is_ok_and(|forbidden| forbidden == 1) {
            Some("it is forbidden to generate code")
        } else if root_directory() != self.root || std::fs::metadata(TRANSLATOR).is_err() {
            Some("it has another root directory, or no /proc")
        } else {
            None
        }
    }

    fn note_unobserved(&mut self, request: Request, reason: &str) {
        self.note(&Note::Unobserved(handover::unobserved(&request.name(), reason)));
    }
}

impl Thread {
    pub(super) fn exec(&mut self, number: i64, mut original: Arguments) -> Outcome {
        let position = usize::from(number == libc::SYS_execveat);
        let request = Request {
            folder: if position == 0 { libc::AT_FDCWD } else { original[0] as i32 },
            path: kernel::string(original[position])?,
            arguments: original[position + 1],
            environment: original[position + 2],
        };
        let after = self.outbox.release(&[]);
        if let Some((descriptor, arguments)) =
            self.locked(|thread, process| thread.prepare_exec(process, request, after))
        {
            let outcome = self.replace_program(libc::SYS_execve, arguments);
            _ = kernel::own(libc::SYS_close, [descriptor as u64]);
            if outcome == Err(NOT_YET) {
                return outcome;
            }
            self.locked(|_, process| process.note_unobserved(request, "the translator could not be started for it"));
        }
        if files::is_own_program(request.path) {
            original[position] = self.locked(|thread, process| {
                thread.keep_strings([process.way_to_program()].map(OsString::from_vec).into())[0]
            });
        }
        self.replace_program(number, original)
    }

    fn replace_program(&mut self, number: i64, arguments: Arguments) -> Outcome {
        // The next program takes over this thread's core.
        self.outbox.slot().into_iter().for_each(|slot| fixed().segment.place(slot, None));
        let outcome = self.sleep_in(number, arguments, |_| None);
        self.place(self.home.affinity.get(), Some(self.core as u32));
        outcome
    }

    /// The descriptor that the new translator gets, and the arguments of its `execve`.
    fn prepare_exec(
        &mut self,
        process: &mut Process,
        request: Request,
        after: Option<Moment>,
    ) -> Option<(i32, Arguments)> {
        if !header().recorder_listens() {
            return None;
        }
        let invitation = Invitation {
            segment: fixed().segment_id,
            nonce: header().nonce.load(Relaxed),
            placement: Some((self.core as u32, self.home.affinity.get())),
            after: Moment::pack(after),
            limit_padding: process.limit_padding,
            descriptor: -1,
            name: request.name(),
        };
        let path = if files::is_own_program(request.path) {
            OsString::from_vec(process.way_to_program())
        } else {
            request.name()
        };
        let prepared = handover::prepare(
            path.as_ref(),
            strings(request.arguments).ok()?,
            strings(request.environment).ok()?,
            invitation,
        );
        let Handover { file, arguments, environment } = match (prepared, process.hindrance()) {
            (Ok(handover), None) => handover,
            (Err(Refusal::Fails), _) => return None,
            (Err(Refusal::Untranslatable(reason)), _) | (_, Some(reason)) => {
                process.note_unobserved(request, reason);
                return None;
            }
        };
        let first_variable = 2 + arguments.len();
        let strings = [TRANSLATOR.into()].into_iter().chain(arguments).chain([OsString::new()]).chain(environment);
        let addresses = self.keep_strings(strings.collect());
        addresses[first_variable - 1] = 0;
        let list = |index: usize| kernel::address_of(&addresses[index..]);
        Some((file.into_raw_fd(), [addresses[0], list(1), list(first_variable), 0, 0, 0]))
    }

    /// Returns their addresses, and then a zero.
    fn keep_strings(&mut self, strings: Vec<OsString>) -> &mut [u64] {
        let strings: Vec<_> =
            strings.into_iter().map(|string| CString::new(string.into_vec()).unwrap_or_default()).collect();
        let addresses = strings.iter().map(|string| string.as_ptr() as u64).chain([0]).collect();
        self.exec_strings = (strings, addresses);
        &mut self.exec_strings.1
    }
}
