//! A JSON document of Contend's, kept whole so that a test can ask about any field.

use serde_json::Value;
use std::collections::BTreeSet;

#[derive(Debug, PartialEq)]
pub struct Document(pub Value);

impl Document {
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        Self(serde_json::from_str(text).expect("the output is JSON"))
    }

    #[track_caller]
    pub fn list(&self, name: &str) -> &[Value] {
        self.0[name].as_array().expect("the field is a list")
    }

    /// A whole number in `recording`.
    #[track_caller]
    pub fn count(&self, name: &str) -> u64 {
        self.0["recording"][name].as_u64().expect("the field is a whole number")
    }

    pub fn missing(&self) -> Vec<&str> {
        self.0["recording"]["missing"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
    }

    /// The line of `missing` that has this phrase.
    #[track_caller]
    pub fn admits(&self, phrase: &str) -> &str {
        let line = self.missing().into_iter().find(|line| line.contains(phrase));
        line.unwrap_or_else(|| panic!("no `{phrase}` in {:#?}", self.missing()))
    }

    pub fn has_cause(&self, cause: &str) -> bool {
        self.list("findings").iter().any(|finding| finding["cause"] == cause)
    }

    pub fn finds(&self, cause: &str, function: &str) -> bool {
        self.list("findings").iter().any(|finding| finding["cause"] == cause && finding["function"] == function)
    }

    /// The block that has every call of a probed function.
    #[track_caller]
    pub fn probed(&self, function: &str) -> &Value {
        let block = self.list("blocks").iter().find(|block| block["function"] == function && block["complete"] == true);
        block.unwrap_or_else(|| panic!("{function} was not probed: {:#}", self.0["recording"]))
    }

    pub fn processes(&self) -> usize {
        self.list("threads").iter().map(|thread| thread["pid"].as_u64()).collect::<BTreeSet<_>>().len()
    }
}
