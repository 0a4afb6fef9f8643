//! Markers for a scheduler of your own. An id need only differ from those of the process's other live tasks.
//!
//! ```
//! use contend_marker::task;
//!
//! task::create(1, "compactor");
//! task::wake(1);
//! task::switch(1);
//! task::end(1);
//! ```

use crate::argument::text;
use crate::site::{self, Site};

/// Names the task. It is not yet ready to run.
#[inline]
pub fn create(id: u64, name: &str) {
    static SITE: Site = Site::unnamed(site::TASK_CREATE);
    SITE.mark(|| [id, text(name), 0, 0]);
}

macro_rules! steps {
    ($($(#[$doc:meta])* $name:ident $kind:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(id: u64) {
            static SITE: Site = Site::unnamed(site::$kind);
            SITE.mark(|| [id, 0, 0, 0]);
        }
    )*};
}

steps! {
    /// The task is ready to run.
    wake TASK_WAKE;
    /// This thread runs the task, instead of any other.
    switch TASK_SWITCH;
    /// This thread no longer runs the task.
    suspend TASK_SUSPEND;
    /// The task is over, and its id may be used again.
    end TASK_END;
}
