//! YAML that means the same in versions 1.1 and 1.2.
//!
//! `serde_yaml` quotes only what 1.2 would misread, and cannot be told to quote more. PyYAML and
//! other parsers of 1.1 take `on` for a boolean, `12:30` for a number and `2024-01-01` for a date.

use std::io::{self, Write};

/// The words of YAML 1.1 that `serde_yaml` leaves bare.
const BOOLEANS: [&str; 6] = ["y", "n", "yes", "no", "on", "off"];

/// The keys of `value` must be plain words, and its strings must hold no control characters.
pub fn write(to: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    for line in serde_yaml::to_string(value)
        .map_err(io::Error::other)?
        .lines()
    {
        let scalar = match line.split_once(": ") {
            Some((key, scalar)) if !key.contains(['\'', '"']) => scalar,
            _ => line.trim_start().strip_prefix("- ").unwrap_or_default(),
        };
        let front = &line[..line.len() - scalar.len()];
        match is_ambiguous(scalar) {
            true => writeln!(to, "{front}'{}'", scalar.replace('\'', "''"))?,
            false => writeln!(to, "{line}")?,
        }
    }
    Ok(())
}

fn is_ambiguous(scalar: &str) -> bool {
    // A string of digits has been quoted already, if it is a number in either version.
    let is_number = scalar
        .parse::<u64>()
        .is_ok_and(|number| number.to_string() == scalar);
    let may_be_typed =
        scalar.starts_with(|first: char| first.is_ascii_digit() || "+-.=<".contains(first));
    (may_be_typed && !is_number)
        || BOOLEANS
            .iter()
            .any(|word| scalar.eq_ignore_ascii_case(word))
}
