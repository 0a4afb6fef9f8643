//! Contend's reports as one HTML file.
