//! Feeds a translated program's accesses to the cache emulator.
