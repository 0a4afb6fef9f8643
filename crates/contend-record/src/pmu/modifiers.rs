//! The letters after an event's name, as in `cycles:upp`.

use perf_event_open_sys::bindings as sys;

const LETTERS: &str = "ukhGHIpPDeSW";
const MOST_PRECISE: u8 = 3;

/// How little skid a sample may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// `precise_ip`: one for each `p`.
    Level(u8),
    /// `P`: whoever opens the event tries each level, from the highest down.
    Highest,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Modifiers(String);

impl Modifiers {
    pub(super) fn parse(letters: &str) -> Result<Modifiers, String> {
        match letters.chars().find(|&letter| !LETTERS.contains(letter)) {
            Some(letter) => Err(format!("{letter:?} is not a modifier; use u, k, h, G, H, I, p, P, D, e or W")),
            None if letters.matches('p').count() > MOST_PRECISE.into() => Err("ppp is the highest precision".into()),
            None => Ok(Modifiers(letters.to_owned())),
        }
    }

    /// Whether the user chose among user, kernel and hypervisor. If not, all three count.
    pub fn names_privilege(&self) -> bool {
        self.0.contains(['u', 'k', 'h'])
    }

    pub fn is_pinned(&self) -> bool {
        self.0.contains('D')
    }

    pub fn precision(&self) -> Precision {
        if self.0.contains('P') { Precision::Highest } else { Precision::Level(self.0.matches('p').count() as u8) }
    }

    pub(super) fn apply(&self, attributes: &mut sys::perf_event_attr) {
        let has = |letter| self.0.contains(letter);
        let excluded = |letter, among: &[char]| u64::from(self.0.contains(among) && !has(letter));
        attributes.set_exclude_user(excluded('u', &['k', 'h']));
        attributes.set_exclude_kernel(excluded('k', &['u', 'h']));
        attributes.set_exclude_hv(excluded('h', &['u', 'k']));
        attributes.set_exclude_guest(excluded('G', &['H']));
        attributes.set_exclude_host(excluded('H', &['G']));
        attributes.set_exclude_idle(has('I').into());
        attributes.set_pinned(has('D').into());
        attributes.set_exclusive(has('e').into());
        attributes.set_precise_ip(match self.precision() {
            Precision::Level(level) => level.into(),
            Precision::Highest => MOST_PRECISE.into(),
        });
    }
}
