//! The `key: value` lines that close the opening comment of a program.
//!
//! A line `key.variant: value` applies to that variant only, and comes after the plain lines, so it overrides them.

const KEYS: &[&str] = &[
    "build",
    "cargo-example",
    "cause",
    "compiler",
    "culprit",
    "ends",
    "env",
    "function",
    "launcher",
    "library",
    "needs",
    "neighbour",
    "resource",
    "sweep",
    "wrapper",
];

#[derive(Clone, Debug)]
struct Line {
    key: String,
    variant: Option<String>,
    value: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Header(Vec<Line>);

impl Header {
    /// The first paragraph of the comment is prose. Every line after it must have a known key.
    pub fn parse(source: &str) -> Result<Self, String> {
        let comment = source.lines().map_while(|line| line.strip_prefix("//"));
        let text = comment.map(|line| line.trim_start_matches('!').trim());
        let settings = text.skip_while(|line| !line.is_empty()).filter(|line| !line.is_empty());
        settings.map(parse_line).collect::<Result<_, _>>().map(Self)
    }

    /// The names of the variants, in alphabetical order.
    pub fn variants(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.0.iter().filter_map(|line| line.variant.as_deref()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The lines that apply to `variant`, or to the plain program.
    pub fn select(&self, variant: Option<&str>) -> Self {
        let plain = self.0.iter().filter(|line| line.variant.is_none());
        let own = self.0.iter().filter(|line| variant.is_some() && line.variant.as_deref() == variant);
        Self(plain.chain(own).cloned().collect())
    }

    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |line| line.key == key).map(|line| line.value.as_str())
    }

    /// The last value of `key`. An empty one cancels those before it.
    pub fn get<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.all(key).last().filter(|value| !value.is_empty())
    }
}

fn parse_line(line: &str) -> Result<Line, String> {
    let (name, value) = line.split_once(':').ok_or_else(|| format!("`{line}` is not `key: value`"))?;
    let (key, variant) = name.split_once('.').map_or((name, None), |(key, variant)| (key, Some(variant.to_owned())));
    if !KEYS.contains(&key) {
        return Err(format!("unknown key `{key}`; the keys are {}", KEYS.join(", ")));
    }
    Ok(Line { key: key.to_owned(), variant, value: value.trim().to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variant_adds_to_and_overrides_the_plain_lines() {
        let header = Header::parse("// Prose: ignored.\n//\n// build.b: -x\n// build: -y\n// sweep: 1\n// sweep.b:\n");
        let header = header.unwrap();
        assert_eq!(header.variants(), ["b"]);
        assert_eq!(header.select(None).get("sweep"), Some("1"));
        assert_eq!(header.select(Some("b")).get("sweep"), None);
        assert_eq!(header.select(Some("b")).all("build").collect::<Vec<_>>(), ["-y", "-x"]);
    }

    #[test]
    fn a_misspelt_key_is_refused() {
        assert!(Header::parse("//! Prose.\n//!\n//! funtion: f\n").is_err());
    }
}
