//! `--exclude`, with the rules of `.gitignore`.

use std::path::Path;

use glob::{MatchOptions, Pattern};

#[derive(Clone)]
pub struct Exclusion {
    pattern: Pattern,
    /// Whether it is a path, and not a name that counts at any depth.
    is_path: bool,
    is_for_folders: bool,
}

impl std::str::FromStr for Exclusion {
    type Err = glob::PatternError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_for_folders = text.ends_with('/');
        let text = text.trim_end_matches('/');
        Ok(Self {
            pattern: Pattern::new(relative(text))?,
            is_path: text.contains('/'),
            is_for_folders,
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
        let matches = |path: &Path| {
            self.pattern
                .matches_with(relative(&path.to_string_lossy()), options)
        };
        // Users paste paths from messages, which start with the input folder. A wildcard must not
        // match that start, or a folder above the input would exclude all of it.
        let starts_with_input = || {
            let input = input.to_string_lossy();
            let rest = self
                .pattern
                .as_str()
                .strip_prefix(relative(input.trim_end_matches('/')));
            rest.is_some_and(|rest| rest.starts_with('/'))
        };
        let is_match = match self.is_path {
            true => matches(name) || (starts_with_input() && matches(&input.join(name))),
            false => name.file_name().is_some_and(|name| matches(name.as_ref())),
        };
        is_match && (!self.is_for_folders || input.join(name).is_dir())
    }
}

fn relative(path: &str) -> &str {
    path.trim_start_matches("./").trim_start_matches('/')
}
