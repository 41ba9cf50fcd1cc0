//! The two streams: answers go to standard output, remarks to standard error.
//!
//! `println!` panics on a closed pipe, so nothing here uses it.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anstream::{AutoStream, ColorChoice};

/// Prints answers. They go to standard error when standard output carries a result or a report.
/// A pipe that its reader has closed, as `head` does, is no error.
pub fn answer(text: &[u8], stdout_is_taken: bool) -> io::Result<()> {
    let written = if stdout_is_taken {
        io::stderr().write_all(text)
    } else {
        io::stdout().write_all(text)
    };
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Whether answers go to a terminal that takes colour, or the environment asks for it all the same.
pub fn has_colour(stdout_is_taken: bool) -> bool {
    let choice = match stdout_is_taken {
        true => AutoStream::choice(&io::stderr()),
        false => AutoStream::choice(&io::stdout()),
    };
    choice != ColorChoice::Never
}

/// Prints one line on standard error, in one write so that parallel builds do not mix lines.
pub fn remark(text: impl Display) {
    // With a closed standard error there is nobody to tell.
    let _ = io::stderr().write_all(format!("hotswap: {text}\n").as_bytes());
}

/// Says why something failed.
pub fn error(text: impl Display) {
    remark(format_args!("error: {text}"));
}

/// A path as plain text.
pub fn shown(path: &Path) -> String {
    hotswap_rewrite::printable(path.as_os_str().as_bytes())
}

/// `1 kernel`, `2 kernels`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
