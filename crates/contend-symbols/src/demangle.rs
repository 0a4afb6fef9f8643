//! Turns symbols into the names that their authors wrote.

use cpp_demangle::{DemangleOptions, Symbol};

/// What compilers append to the copies and pieces of a function, often followed by a number.
const CLONE_SUFFIXES: &[&str] =
    &["cold", "isra", "constprop", "part", "llvm", "lto_priv", "localalias", "clone", "specialized", "__uniq"];

const OPENMP_REGION: &str = "._omp_fn.";

/// The qualified name, without parameters, return type, hashes, symbol version or compiler suffixes.
///
/// `._omp_fn.N` stays, because it alone tells a function's parallel regions apart.
pub fn demangle(symbol: &str) -> String {
    let symbol = symbol.split('@').next().unwrap_or(symbol);
    if let Some((function, rest)) = symbol.split_once(OPENMP_REGION) {
        let number = rest.split('.').next().unwrap_or(rest);
        return format!("{}{OPENMP_REGION}{number}", demangle(function));
    }
    let symbol = without_suffixes(symbol);
    rust(symbol).or_else(|| cpp(symbol)).unwrap_or_else(|| symbol.to_owned())
}

fn without_suffixes(mut symbol: &str) -> &str {
    while let Some((head, suffix)) = symbol.rsplit_once('.') {
        let is_number = !suffix.is_empty() && suffix.bytes().all(|byte| byte.is_ascii_digit());
        if head.is_empty() || !(is_number || CLONE_SUFFIXES.contains(&suffix) || head.ends_with(".llvm")) {
            break;
        }
        symbol = head;
    }
    symbol
}

fn rust(symbol: &str) -> Option<String> {
    // The legacy mangling is valid C++ too. Only its final hash tells them apart.
    let has_hash =
        symbol.ends_with('E') && symbol.len() > 20 && symbol.as_bytes()[symbol.len() - 20..].starts_with(b"17h");
    if !has_hash && !symbol.starts_with("_R") {
        return None;
    }
    Some(format!("{:#}", rustc_demangle::try_demangle(symbol).ok()?))
}

fn cpp(symbol: &str) -> Option<String> {
    // Without this check a C function called `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") {
        return None;
    }
    let mut name = Bounded(String::new());
    let options = DemangleOptions::new().no_params().no_return_type();
    Symbol::new(symbol).ok()?.structured_demangle(&mut name, &options).ok()?;
    Some(name.0.replace("[abi:cxx11]", ""))
}

/// Back-references let a short symbol expand exponentially, so output is cut off with an error.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        if self.0.len() > 1 << 16 {
            return Err(std::fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}
