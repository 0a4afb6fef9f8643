//! Requests, and why the slow ones were slow.
