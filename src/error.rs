//! Why a request failed.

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
    Refused(String),
    /// The result failed its check, so the input is damaged or this tool has a bug.
    #[error(
        "the result failed verification (the input is damaged, or this is a bug to report): {0}"
    )]
    Verification(String),
}

/// An [`Error::Invalid`] from format arguments.
macro_rules! invalid {
    ($($argument:tt)*) => { $crate::error::Error::Invalid(format!($($argument)*)) };
}

/// An [`Error::Refused`] from format arguments.
macro_rules! refused {
    ($($argument:tt)*) => { $crate::error::Error::Refused(format!($($argument)*)) };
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
