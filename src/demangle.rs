//! C++ names as people wrote them.

use std::fmt;

/// A mangled name can refer to its own parts, so a short one can stand for gigabytes.
const LONGEST_NAME: usize = 2048;

/// `text` with each mangled C++ name in it demangled, as `c++filt` does.
///
/// Errors and reports hold exact symbol names; this makes them readable. A name that does not
/// parse, or that would be longer than 2,048 bytes, stays as it is.
///
/// ```
/// let text = hotswap_rewrite::demangled("_Z7softmaxPf at 0x100");
/// assert_eq!(text, "softmax(float*) at 0x100");
/// ```
pub fn demangled(text: &str) -> String {
    let is_in_name = |character: char| character.is_alphanumeric() || "_$./\\".contains(character);
    let mut plain = String::with_capacity(text.len());
    for piece in text.split_inclusive(|character| !is_in_name(character)) {
        let word = piece.trim_end_matches(|character| !is_in_name(character));
        plain += demangle(word).as_deref().unwrap_or(word);
        plain += &piece[word.len()..];
    }
    plain
}

fn demangle(word: &str) -> Option<String> {
    // A dot is more often the end of a file's name than the suffix of a cloned function.
    if !word.starts_with("_Z") || word.contains('.') {
        return None;
    }
    let symbol = cpp_demangle::Symbol::new(word).ok()?;
    let mut name = Bounded(String::new());
    let options = cpp_demangle::DemangleOptions::new();
    symbol.structured_demangle(&mut name, &options).ok()?;
    Some(name.0)
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > LONGEST_NAME {
            return Err(fmt::Error);
        }
        self.0 += text;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::demangled;

    #[test]
    fn only_whole_names_change() {
        let text = "_Z1fv: `_Z1gi`, my_Z1fv, _Z1fv.co, src/_Z1fv, _Z9f, é _Z1fv";
        let expected = "f(): `g(int)`, my_Z1fv, _Z1fv.co, src/_Z1fv, _Z9f, é f()";
        assert_eq!(demangled(text), expected);
    }

    #[test]
    fn a_name_that_doubles_at_each_step_stays_mangled() {
        let name = |steps| {
            let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().take(steps);
            let pairs = digits.map(|digit| format!("S_IS{digit}_S{digit}_E"));
            format!("_Z1f1pIiiE{}", pairs.collect::<String>())
        };
        assert_eq!(
            demangled(&name(1)),
            "f(p<int, int>, p<p<int, int>, p<int, int> >)"
        );
        assert_eq!(demangled(&name(36)), name(36));
    }
}
