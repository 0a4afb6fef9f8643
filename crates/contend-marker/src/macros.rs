//! The markers that have a name, each of which needs a site of its own.

#[doc(hidden)]
#[macro_export]
macro_rules! __site {
    ($kind:ident, $name:literal $(, $argument:expr)*) => {{
        static SITE: $crate::site::Site = $crate::site::Site::new(
            $crate::site::$kind,
            <[&str]>::len(&[$($argument),*]) as u32,
            line!(),
            [concat!($name, "\0"), "", concat!($($argument, "\n",)* "\0"), concat!(file!(), "\0")],
        );
        &SITE
    }};
}

/// Begins a span, which lasts until the result is dropped. A span is a block, and is scored like any other.
///
/// ```
/// let _span = contend_marker::span!("parse");
/// ```
#[macro_export]
macro_rules! span {
    ($name:literal) => {
        $crate::Span($crate::__site!(SPAN_BEGIN, $name).mark(|| [0; 4]))
    };
}

/// Records an instant, with up to four [`Argument`](crate::Argument)s. Each is named by its text, or as `name = value`.
///
/// ```
/// let (key, path) = (42, String::from("/index"));
/// contend_marker::event!("cache.miss", key, path, bytes = 4096);
/// ```
#[macro_export]
macro_rules! event {
    ($name:literal $(, $($arguments:tt)*)?) => { $crate::__instant!(INSTANT, $name, [] $($($arguments)*)?) };
}

/// Records the present value of a quantity.
///
/// ```
/// contend_marker::counter!("queue.depth", 17);
/// ```
#[macro_export]
macro_rules! counter {
    ($name:literal, $value:expr $(,)?) => {
        $crate::__instant!(COUNTER, $name, [("value", $value)])
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __instant {
    ($kind:ident, $name:literal, [$($done:tt)*] $label:ident = $value:expr $(, $($rest:tt)*)?) => {
        $crate::__instant!($kind, $name, [$($done)* (stringify!($label), $value)] $($($rest)*)?)
    };
    ($kind:ident, $name:literal, [$($done:tt)*] $value:expr $(, $($rest:tt)*)?) => {
        $crate::__instant!($kind, $name, [$($done)* (stringify!($value), $value)] $($($rest)*)?)
    };
    ($kind:ident, $name:literal, [$(($label:expr, $value:expr))*]) => {{
        #[allow(unused_imports)]
        use $crate::Argument as _;
        const _: () = assert!(<[&str]>::len(&[$($label),*]) <= 4, "an event has four arguments at most");
        let site = $crate::__site!($kind, $name $(, $label)*);
        if site.is_on() {
            $crate::site::emit_arguments(site, [$((&$value).contend_bits()),*]);
        }
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __request {
    ($kind:ident, $name:literal, $id:expr) => {{
        let site = $crate::__site!($kind, $name);
        if site.is_on() {
            site.emit(0, [$id as u64, 0, 0, 0]);
        }
    }};
}

/// A request arrives, and this thread or task works on it. It is known by its name and integer id.
#[macro_export]
macro_rules! request_begin {
    ($name:literal, $id:expr) => {
        $crate::__request!(REQUEST_BEGIN, $name, $id)
    };
}

/// This thread or task hands the request on. It queues until another resumes it.
#[macro_export]
macro_rules! request_pause {
    ($name:literal, $id:expr) => {
        $crate::__request!(REQUEST_PAUSE, $name, $id)
    };
}

/// This thread or task, of any process, works on the request.
#[macro_export]
macro_rules! request_resume {
    ($name:literal, $id:expr) => {
        $crate::__request!(REQUEST_RESUME, $name, $id)
    };
}

/// The request is answered.
#[macro_export]
macro_rules! request_end {
    ($name:literal, $id:expr) => {
        $crate::__request!(REQUEST_END, $name, $id)
    };
}
