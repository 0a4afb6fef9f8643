//! The replay of the schedule at every level: CPU, kernel thread and task.
