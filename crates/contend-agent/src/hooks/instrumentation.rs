//! The ways in which a program's own instrumentation reaches the agent.

use contend_abi::{Kind, MarkWord};

use crate::{kernel, markers, marks};

fn note_call(function: usize, is_exit: bool) {
    if is_exit || !marks::is_stopped() {
        marks::push_word(MarkWord::new(Kind::Function, 1, 0), is_exit, [[function as u64, 0]]);
    }
}

/// Another library's IFUNC resolver may call a hook before the loader has filled in the agent's pointers.
fn is_relocated() -> bool {
    static BYTE: u8 = 0;
    static POINTER: &u8 = &BYTE;
    // SAFETY: a reference can be read as an address.
    unsafe { (&raw const POINTER).cast::<usize>().read_volatile() == &raw const BYTE as usize }
}

hooks! {
    // Every libc has this, and it makes no system call and takes no lock. So markers need no library of their own.
    fn getauxval[_](key) {
        match key {
            markers::KEY => markers::bind as *const () as usize,
            _ if is_relocated() => getauxval(key),
            _ => kernel::auxiliary_value(key),
        }
    }

    fn __cyg_profile_func_enter[_](function, caller) {
        let result = __cyg_profile_func_enter(function, caller);
        note_call(function, false);
        result
    }
    fn __cyg_profile_func_exit[_](function, caller) {
        note_call(function, true);
        __cyg_profile_func_exit(function, caller)
    }
}
