//! Contend's multiplexing schedules and estimators: readings in, estimates out.
