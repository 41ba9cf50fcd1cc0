//! All that the tool remembers between calls.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::cache::{Cache, Entry};
use super::hsa::{Executable, Reader};
use super::settings::Settings;
use super::source::Source;
use crate::fork;

/// Handles are heap addresses that the runtime uses again. So each leaves its map before the call
/// that frees it, or another thread's new handle could be removed in its place.
pub struct State {
    /// Whether the runtime's table has our hooks.
    pub is_hooked: bool,
    pub settings: Settings,
    pub readers: BTreeMap<Reader, Arc<Source>>,
    /// The loader keeps the address of each ELF file until its executable is destroyed, even after
    /// a failed load, and gives it to debuggers and profilers.
    pub executables: BTreeMap<Executable, Vec<Entry>>,
    pub cache: Cache,
}

static STATE: Mutex<State> = Mutex::new(State {
    is_hooked: false,
    settings: Settings::UNSET,
    readers: BTreeMap::new(),
    executables: BTreeMap::new(),
    cache: Cache::EMPTY,
});

/// Runs a short `step` under the lock; it must not call the runtime.
pub fn with<R>(step: impl FnOnce(&mut State) -> R) -> R {
    fork::hold_off(|| step(&mut STATE.lock().unwrap_or_else(PoisonError::into_inner)))
}
