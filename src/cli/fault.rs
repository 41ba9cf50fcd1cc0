//! Why one file was not done.

use std::fmt::Display;
use std::path::Path;

use super::console::shown;
use super::verdict::AmdStatus;

#[derive(Clone)]
pub struct Fault {
    pub status: AmdStatus,
    /// The cause, for people.
    pub message: String,
    /// The line that AMD's driver prints, for a fault that comes before or after the rewrite.
    pub line: Option<String>,
}

impl Fault {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self {
            status: AmdStatus::InvalidArgument,
            message: message.into(),
            line: None,
        }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self {
            status: AmdStatus::Error,
            ..Self::invalid(message)
        }
    }

    pub fn changed() -> Self {
        Self::invalid("it changed during the run, and is left as it now is: run again")
    }

    pub fn threads(cause: impl Display) -> Self {
        Self::invalid(format!("cannot start threads (see --jobs): {cause}"))
    }

    pub fn open(path: &Path, cause: impl Display) -> Self {
        Self::invalid(format!("cannot open: {cause}")).with_line(fopen_line(path))
    }

    pub fn read(cause: impl Display) -> Self {
        Self::invalid(format!("cannot read: {cause}")).with_line("FAILED: fread")
    }

    pub fn create(path: &Path, cause: impl Display) -> Self {
        Self::invalid(format!("cannot create {}: {cause}", shown(path))).with_line(fopen_line(path))
    }

    pub fn write(path: &Path, cause: impl Display) -> Self {
        Self::invalid(format!("cannot write {}: {cause}", shown(path))).with_line("FAILED: fwrite")
    }

    pub fn with_line(self, line: impl Into<String>) -> Self {
        Self {
            line: Some(line.into()),
            ..self
        }
    }
}

fn fopen_line(path: &Path) -> String {
    format!("FAILED: fopen : {}", shown(path))
}

impl From<hotswap_rewrite::Error> for Fault {
    fn from(error: hotswap_rewrite::Error) -> Self {
        let status = match error {
            hotswap_rewrite::Error::Invalid(_) => AmdStatus::InvalidArgument,
            hotswap_rewrite::Error::OutOfResources(_) => AmdStatus::OutOfResources,
            _ => AmdStatus::Error,
        };
        Self {
            status,
            message: error.to_string(),
            line: None,
        }
    }
}
