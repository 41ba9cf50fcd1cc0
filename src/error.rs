//! Why a request failed.

use serde::Serialize;

use crate::report::SourceLine;

/// The result of a step that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request failed. Names from the input are already escaped for a terminal.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request makes no sense, or the input is damaged, past a limit or of another kind.
    #[error("{0}")]
    Invalid(String),
    /// The input is sound, but cannot be rewritten.
    #[error("{0}")]
    Refused(Box<Refusal>),
    /// The result failed its check, so the input is damaged or this tool has a bug.
    #[error(
        "the result failed verification (the input is damaged, or this is a bug to report): {0}"
    )]
    Verification(String),
    /// The system had no memory for the result, or no thread to spare. A later try may succeed.
    #[error("{0}")]
    OutOfResources(String),
    /// The rewrite panicked, with this message.
    #[error("internal error (this is a bug to report): {0}")]
    Internal(String),
}

/// What cannot be rewritten, and where it is. It dereferences to its message.
///
/// The fields that do not apply are `None`, as when a whole section is in the way.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Refusal {
    /// The place, the instruction, the reason and the rule, in one line for people.
    pub message: String,
    /// The kernel or function that holds the site.
    pub kernel: Option<String>,
    /// The site's address in the input; in a relocatable object, its offset in its section.
    pub address: Option<u64>,
    /// The rule that could not patch the site, by the name that reports give it.
    pub rule: Option<&'static str>,
    /// The site's source line, if the object has debug information.
    pub source: Option<SourceLine>,
    /// What the author of the kernel can do about it.
    pub next_step: Option<&'static str>,
    /// Whether [`trap_unpatchable`](crate::Request::trap_unpatchable) can put a trap at the site.
    pub can_trap: bool,
    /// In an [`Error`], the other sites that are refused in the same object, up to 199 of them.
    #[serde(skip)]
    pub others: Vec<Refusal>,
    /// The site's address as the stages use it, which is unique in a relocatable object too.
    #[serde(skip)]
    pub(crate) code_address: Option<u64>,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.message)
    }
}

// Derived, it would take the field `source` for the error's cause.
impl std::error::Error for Refusal {}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl std::ops::Deref for Refusal {
    type Target = str;

    fn deref(&self) -> &str {
        &self.message
    }
}

impl Error {
    /// Says in which kernel or function a refusal arose, and at which address if there is one.
    pub(crate) fn at(mut self, kernel: String, address: Option<u64>) -> Self {
        if let Self::Refused(refusal) = &mut self {
            (refusal.kernel, refusal.address) = (Some(kernel), address);
        }
        self
    }

    /// The same error with another message.
    pub(crate) fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        let message = match &mut self {
            Self::Refused(refusal) => &mut refusal.message,
            Self::Invalid(message)
            | Self::Verification(message)
            | Self::OutOfResources(message)
            | Self::Internal(message) => message,
        };
        *message = reword(message);
        self
    }
}

/// An [`Error::Invalid`] from format arguments.
macro_rules! invalid {
    ($($argument:tt)*) => { $crate::error::Error::Invalid(format!($($argument)*)) };
}

/// An [`Error::Refused`] from format arguments.
macro_rules! refused {
    ($($argument:tt)*) => {
        $crate::error::Error::Refused(Box::new($crate::error::Refusal {
            message: format!($($argument)*),
            ..Default::default()
        }))
    };
}

pub(crate) use {invalid, refused};

/// A name from the input as plain text: control characters and stray bytes are escaped.
pub fn printable(name: &[u8]) -> String {
    let is_plain = name
        .iter()
        .fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if is_plain && let Ok(text) = str::from_utf8(name) {
        return text.to_owned();
    }
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                ' '..='~' => text.push(character),
                _ => text.extend(character.escape_debug()),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
