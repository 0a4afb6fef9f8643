//! Runs a program under the translator.
