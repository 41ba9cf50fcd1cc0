//! The environment variables that put the library in front of the runtime's loader.

use std::env::var_os;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub type Environment = Vec<(&'static str, OsString)>;

const TOOLS: &str = "HSA_TOOLS_LIB";
const PRELOAD: &str = "LD_PRELOAD";
const PLAIN_NAME: &str = "HSA_DISABLE_GFX12_STRICT";

pub fn for_tool(library: &Path) -> Result<Environment> {
    let library = library.as_os_str().as_bytes();
    ensure!(
        is_closed(var_os(TOOLS).unwrap_or_default().as_bytes()),
        "{TOOLS} ends inside quotes or with a backslash"
    );
    let mut environment = vec![
        (TOOLS, appended(TOOLS, &escaped(library, b" \"\\"))),
        // Without this, the runtime skips every tool in silence when a profiler is attached.
        ("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1".into()),
        // AMD's own hook would rewrite our result again. Some runtimes read one, some the other.
        ("HSA_HOTSWAP_DISABLE", "1".into()),
        ("HSA_HOTSWAP_ENABLE", "0".into()),
        // HIP finds no gfx1250 code for an A0 that calls itself gfx1250-strict.
        (PLAIN_NAME, var_os(PLAIN_NAME).unwrap_or("1".into())),
    ];
    // The runtime also finds a tool that is preloaded, so the library stays in place when a script
    // sets a list of tools of its own. This list has no way to escape its separators.
    if !library.iter().any(|byte| b" :".contains(byte)) {
        environment.push((PRELOAD, appended(PRELOAD, library)));
    }
    Ok(environment)
}

/// The value of a list that is split at spaces, with `item` as its last.
fn appended(variable: &str, item: &[u8]) -> OsString {
    let old = var_os(variable).unwrap_or_default().into_vec();
    let spaced = [b" ", item].concat();
    OsString::from_vec(match &old {
        _ if old.is_empty() || old == item => item.to_vec(),
        _ if old.ends_with(&spaced) => old,
        _ => [old, spaced].concat(),
    })
}

/// Whether the list ends outside any quote or escape, so that a name can be added behind it.
fn is_closed(tools: &[u8]) -> bool {
    let (mut is_quoted, mut is_escaped) = (false, false);
    for &byte in tools {
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
    }
    !is_quoted && !is_escaped
}

fn escaped(text: &[u8], special: &[u8]) -> Vec<u8> {
    let escape = |byte: &u8| {
        special
            .contains(byte)
            .then_some(b'\\')
            .into_iter()
            .chain([*byte])
    };
    text.iter().flat_map(escape).collect()
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Syntax {
    /// `export` commands for a POSIX shell
    Sh,
    /// `ENV` instructions for a Dockerfile
    Docker,
}

pub fn print(environment: &Environment, syntax: Syntax) -> Result<String> {
    let (keyword, special): (_, &[u8]) = match syntax {
        Syntax::Sh => ("export", b"\"\\$`"),
        Syntax::Docker => ("ENV", b"\"\\$"),
    };
    let line = |(name, value): &(&str, OsString)| {
        let value = String::from_utf8(escaped(value.as_bytes(), special)).ok();
        let value = value.filter(|value| !value.contains(char::is_control));
        let value =
            value.with_context(|| format!("cannot print {name}, which is not plain text"))?;
        Ok(format!("{keyword} {name}=\"{value}\"\n"))
    };
    environment.iter().map(line).collect()
}
