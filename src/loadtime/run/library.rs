//! Finds the library. The runtime would go on without a tool that does not open, so it is opened
//! here first.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::shown;

const NAME: &str = "libhotswap.so";

/// The library lies beside this command in cargo's folder, and in `../lib` once it is installed.
pub fn find() -> Result<PathBuf> {
    let command = std::env::current_exe().context("cannot tell where this command is")?;
    let folder = command.parent().unwrap_or(&command);
    let places = [folder.join(NAME), folder.with_file_name("lib").join(NAME)];
    let Some(library) = places.iter().find(|place| place.exists()) else {
        let [beside, installed] = places.map(shown);
        bail!("cannot find the library at {beside} or {installed}");
    };
    check(library).with_context(|| format!("cannot use {}", shown(library)))?;
    Ok(library.clone())
}

fn check(library: &Path) -> Result<()> {
    let path = CString::new(library.as_os_str().as_bytes())?;
    // SAFETY: the names are C strings, `dlerror` has a text after a failure, and `hotswap.h` gives
    // the function's type. The library is never closed, so its version stays readable.
    let version = unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        if handle.is_null() {
            bail!(shown(OsStr::from_bytes(
                CStr::from_ptr(libc::dlerror()).to_bytes()
            )));
        }
        let function = libc::dlsym(handle, c"hotswap_version".as_ptr());
        ensure!(!function.is_null(), "it is another library of that name");
        let function: extern "C" fn() -> *const c_char = std::mem::transmute(function);
        shown(OsStr::from_bytes(CStr::from_ptr(function()).to_bytes()))
    };
    let ours = env!("CARGO_PKG_VERSION");
    ensure!(
        version == ours,
        "it has version {version}, and this command {ours}"
    );
    Ok(())
}
