//! The tool's environment variables, read once for each `hsa_init`.

use std::env::var_os;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use hotswap_rewrite::{Stepping, printable};

use crate::variables;

#[derive(Clone)]
pub struct ToolSettings {
    pub stepping: Option<Stepping>,
    pub trap_unpatchable: bool,
    pub log: bool,
    pub dump: Option<PathBuf>,
}

impl ToolSettings {
    pub const UNSET: Self = Self {
        stepping: None,
        trap_unpatchable: true,
        log: false,
        dump: None,
    };

    pub fn from_environment() -> Result<Self> {
        let steppings = [("a0", Stepping::A0), ("b0", Stepping::B0)];
        let switch = [("0", false), ("1", true)];
        let dump = var_os(variables::DUMP).filter(|folder| !folder.is_empty());
        Ok(Self {
            stepping: choice(variables::STEPPING, steppings)?,
            trap_unpatchable: choice(variables::TRAPS, switch)?.unwrap_or(true),
            log: choice(variables::LOG, switch)?.unwrap_or(false),
            // The program may change its working folder later.
            dump: dump
                .map(std::path::absolute)
                .transpose()
                .context(variables::DUMP)?,
        })
    }
}

/// What a variable with two possible values stands for. An empty one counts as unset.
fn choice<T: Copy>(variable: &str, choices: [(&str, T); 2]) -> Result<Option<T>> {
    let value = var_os(variable).unwrap_or_default();
    let chosen = choices
        .iter()
        .find(|(name, _)| value.eq_ignore_ascii_case(name));
    if chosen.is_none() && !value.is_empty() {
        let ([(one, _), (other, _)], value) = (choices, printable(value.as_bytes()));
        bail!("{variable} must be {one} or {other}, not '{value}'");
    }
    Ok(chosen.map(|&(_, meaning)| meaning))
}
