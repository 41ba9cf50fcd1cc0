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
#[derive(Debug, Clone, Default, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Refusal {
    /// The whole story for people, the other fields included.
    pub message: String,
    /// The kernel or function that holds the site.
    pub kernel: Option<String>,
    /// The site's address in the input; in a relocatable object, its offset in its section.
    pub address: Option<u64>,
    /// The rule that could not patch the site, by the name that reports give it.
    pub rule: Option<&'static str>,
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

    /// Says which rule a refusal comes from.
    pub(crate) fn by_rule(mut self, rule: &'static str) -> Self {
        if let Self::Refused(refusal) = &mut self {
            refusal.message += &format!(" ({rule})");
            refusal.rule = Some(rule);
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
