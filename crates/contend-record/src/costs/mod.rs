//! What each kind of observation costs on this machine.
