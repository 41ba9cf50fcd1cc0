//! The HSA tool: it stands between a program and the runtime's loader, and gives an A0 the
//! rewritten form of every code object.

mod agent;
mod cache;
mod dump;
mod hooks;
mod hsa;
mod load;
mod settings;
mod source;
mod state;

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;

use anyhow::{Result, ensure};

use crate::variables::EXIT_NOT_HOOKED;
use settings::ToolSettings;

/// Makes the runtime take this library as a tool when it is only preloaded. The tool with the
/// highest number is loaded last, and sees each call first.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 1000;

/// The runtime calls this in each first `hsa_init`, with three more arguments that are not needed.
///
/// It ends the process if it fails. Were it to return `false`, `hsa_init` would still succeed, and
/// an A0 would run unpatched code.
///
/// # Safety
/// `root` is the runtime's table.
#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(root: &hsa::RootTable) -> bool {
    // SAFETY: the caller vouches for it.
    if let Err(error) = unsafe { hook(root.core) } {
        say(format_args!(
            "error: cannot hook the HSA runtime: {error:#}"
        ));
        // SAFETY: it takes no pointers. Exit handlers would call into the half-started runtime.
        unsafe { libc::_exit(EXIT_NOT_HOOKED.into()) }
    }
    true
}

/// The runtime resets its table after this, and only then frees its executables. So their bytes
/// stay until the next `OnLoad`.
#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    state::with(|state| state.is_hooked = false);
}

/// # Safety
/// `core` is the runtime's core table.
unsafe fn hook(core: *mut hsa::TableVersion) -> Result<()> {
    // SAFETY: every version of the table starts like this.
    let hsa::TableVersion { major, size, .. } = unsafe { core.read() };
    ensure!(
        hsa::CORE_MAJORS.contains(&major) && size as usize >= hsa::LOAD_AGENT_CODE_OBJECT.end(),
        "its core table (version {major}, {size} bytes) has a layout that this library does not know"
    );
    let settings = ToolSettings::from_environment()?;
    // Older runtimes load a tool once for each time that it is named.
    if state::with(|state| std::mem::replace(&mut state.is_hooked, true)) {
        return Ok(());
    }
    if settings.log {
        say("hooked the HSA runtime");
    }
    state::with(|state| {
        state.settings = settings;
        state.readers.clear();
        state.executables.clear();
        state.cache.trim();
    });
    // SAFETY: its layout was checked above.
    unsafe { hooks::install(core.cast()) };
    Ok(())
}

/// Prints a line in one write, and without Rust's lock on standard error, which `fork` could copy
/// while it is held.
fn say(text: impl Display) {
    // SAFETY: the descriptor is only written to, and is not closed here.
    let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    // With a closed standard error there is nobody to tell.
    let _ = stderr.write_all(format!("hotswap: {text}\n").as_bytes());
}
