//! Decides what the loader gets in place of a code object.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Instant;

use hotswap_rewrite::report::FileReport;
use hotswap_rewrite::{Error, Request, Result, demangled, printable, rewrite};

use super::cache::{CacheEntry, Digest};
use super::hsa::{self, Agent, Executable, HsaStatus};
use super::settings::ToolSettings;
use super::source::Source;
use super::{agent, dump, say, state};
use crate::fork;

pub const SOURCE_ISA: &str = "gfx1250-b0";
pub const TARGET_ISA: &str = "gfx1250-a0";

/// Loads a code object by any route. `pass_on` calls the loader, with the new bytes or, given
/// `None`, with the program's own. For an A0 it is called only with code that is known to be fit.
pub fn load(
    executable: Executable,
    agent: Option<Agent>,
    source: impl FnOnce() -> Option<Arc<Source>>,
    pass_on: impl FnOnce(Option<&[u8]>) -> HsaStatus,
) -> HsaStatus {
    let settings = state::with(|state| state.settings.clone());
    let onto = || agent.map_or("all agents".into(), |agent| format!("agent {:#x}", agent.0));
    match agent::needs_a0_code(agent, settings.stepping) {
        Ok(true) => {}
        Ok(false) => {
            if settings.log {
                say(format_args!("load for {}: passed on (no A0)", onto()));
            }
            return pass_on(None);
        }
        Err(status) => {
            say(format_args!(
                "error: cannot tell the stepping of {} (status {status:#x})",
                onto()
            ));
            return status;
        }
    }
    let Some(source) = source() else {
        say("error: cannot load code for an A0 from a reader that this library did not see made");
        return hsa::INVALID_CODE_OBJECT_READER;
    };
    let refuse = |error: &Error| {
        say_failure(&source.name, error);
        match error {
            Error::OutOfResources(_) => hsa::OUT_OF_RESOURCES,
            _ => hsa::INVALID_CODE_OBJECT,
        }
    };
    let input = match source.bytes() {
        Ok(input) => input,
        Err(error) => return refuse(&error),
    };

    let began = Instant::now();
    let digest = Digest::of(input);
    let (entry, is_new) = rewrite_once(&source.name, input, digest, &settings);
    let result = entry.wait();
    if settings.log {
        let verdict = match result {
            Ok(Some(_)) => "rewritten",
            Ok(None) => "already fit",
            Err(_) => "refused",
        };
        say(format_args!(
            "load for {}: {verdict}{}, {:.1?}: {} bytes from {}, {digest}",
            onto(),
            if is_new { "" } else { " (remembered)" },
            began.elapsed(),
            input.len(),
            source.name,
        ));
    }
    match result {
        Ok(output) => {
            state::with(|state| {
                state
                    .executables
                    .entry(executable)
                    .or_default()
                    .push(entry.clone())
            });
            pass_on(output.as_deref())
        }
        Err(error) => {
            state::with(|state| state.cache.trim());
            refuse(error)
        }
    }
}

/// The finished entry for `input`, and whether this call made it.
fn rewrite_once(
    name: &str,
    input: &[u8],
    digest: Digest,
    settings: &ToolSettings,
) -> (CacheEntry, bool) {
    let entry = state::with(|state| state.cache.entry(digest));
    let mut is_new = false;
    fork::hold_off(|| {
        entry.get_or_init(|| {
            is_new = true;
            rewrite_for_a0(name, input, digest, settings)
        });
    });
    (entry, is_new)
}

fn rewrite_for_a0(
    name: &str,
    input: &[u8],
    digest: Digest,
    settings: &ToolSettings,
) -> Result<Option<Vec<u8>>> {
    let mut request = Request::new(SOURCE_ISA.parse()?, TARGET_ISA.parse()?)?;
    request.entry_trampolines = true;
    request.trap_unpatchable = settings.trap_unpatchable;
    request.list_kernels = settings.dump.is_some();
    request.count_additions = settings.dump.is_some();
    let outcome = rewrite(input, &request);
    if outcome.result.is_ok() {
        say_traps(name, &outcome.report);
    }
    // The code is right without its dump, so a full disk does not stop the program.
    if let Some(folder) = &settings.dump
        && let Err(error) = dump::write(folder, digest, input, &request, &outcome)
    {
        let folder = printable(folder.as_os_str().as_bytes());
        say(format_args!("warning: cannot write to {folder}: {error}"));
    }
    outcome.result
}

fn say_failure(name: &str, error: &Error) {
    let fail = |why: &str| {
        let why = demangled(why);
        say(format_args!("error: cannot load {name} on an A0: {why}"));
    };
    fail(&error.to_string());
    if let Error::Refused(first) = error {
        first.others.iter().for_each(|other| fail(other));
        say_next_step(first.next_step);
    }
}

fn say_traps(name: &str, report: &FileReport) {
    for object in &report.objects {
        let Some(first) = object.traps.first() else {
            continue;
        };
        say(format_args!(
            "warning: {name} is loaded with traps in place of {} site(s) that cannot be patched \
             for an A0; a kernel that reaches one aborts the program",
            object.trap_count.new
        ));
        for trap in &object.traps {
            say(format_args!("warning: trap for {}", demangled(&trap.site)));
        }
        say_next_step(first.site.next_step);
    }
}

fn say_next_step(step: Option<&str>) {
    if let Some(step) = step {
        say(format_args!("help: {step}"));
    }
}
