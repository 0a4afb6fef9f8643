//! Spans, requests and tasks for the Contend profiler; inert without it.
