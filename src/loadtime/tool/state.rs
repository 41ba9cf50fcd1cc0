//! All that the tool remembers between calls.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::cache::{Cache, CacheEntry};
use super::hsa::{CodeObjectReader, Executable};
use super::settings::ToolSettings;
use super::source::Source;
use crate::fork;

/// Handles are heap addresses that the runtime uses again. So each leaves its map before the call
/// that frees it, or another thread's new handle could be removed in its place.
pub struct ToolState {
    /// Whether the runtime's table has our hooks.
    pub is_hooked: bool,
    pub settings: ToolSettings,
    pub readers: BTreeMap<CodeObjectReader, Arc<Source>>,
    /// The loader keeps the address of each ELF file until its executable is destroyed, even after
    /// a failed load, and gives it to debuggers and profilers.
    pub executables: BTreeMap<Executable, Vec<CacheEntry>>,
    pub cache: Cache,
}

static STATE: Mutex<ToolState> = Mutex::new(ToolState {
    is_hooked: false,
    settings: ToolSettings::UNSET,
    readers: BTreeMap::new(),
    executables: BTreeMap::new(),
    cache: Cache::EMPTY,
});

/// Runs a short `step` under the lock; it must not call the runtime.
pub fn with<R>(step: impl FnOnce(&mut ToolState) -> R) -> R {
    fork::hold_off(|| step(&mut STATE.lock().unwrap_or_else(PoisonError::into_inner)))
}
