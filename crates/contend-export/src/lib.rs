//! Writes Contend's recordings in other tools' formats.
