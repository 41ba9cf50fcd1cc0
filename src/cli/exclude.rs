//! `--exclude`, with the rules of `.gitignore`.

use std::path::Path;

use glob::{MatchOptions, Pattern};

#[derive(Clone)]
pub struct Exclusion {
    pattern: Pattern,
    /// Whether it is a path, and not a name that counts at any depth.
    is_path: bool,
}

impl std::str::FromStr for Exclusion {
    type Err = glob::PatternError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim_end_matches('/');
        Ok(Self {
            pattern: Pattern::new(relative(text))?,
            is_path: text.contains('/'),
        })
    }
}

impl Exclusion {
    /// Whether it matches the file `name` of the folder `input`.
    pub fn matches(&self, input: &Path, name: &Path) -> bool {
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let matches =
            |path: &Path| (self.pattern).matches_with(relative(&path.to_string_lossy()), options);
        match self.is_path {
            // Messages show the second form, so that is what gets pasted.
            true => matches(name) || matches(&input.join(name)),
            false => name.file_name().is_some_and(|name| matches(name.as_ref())),
        }
    }
}

fn relative(path: &str) -> &str {
    path.trim_start_matches("./").trim_start_matches('/')
}
