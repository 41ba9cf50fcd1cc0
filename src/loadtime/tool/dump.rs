//! Writes what a rewrite read, made and reported to a folder.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hotswap_rewrite::{Error, Outcome, Request, printable};

use super::cache::Digest;
use super::load::{SOURCE_ISA, TARGET_ISA};

/// The report has the command's format, which `docs/report.md` describes.
pub fn write(
    folder: &Path,
    digest: Digest,
    input: &[u8],
    request: &Request,
    outcome: &Outcome,
) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let store = |suffix: &str, bytes: &[u8]| -> io::Result<String> {
        // The processes of one job write the same names, so each file appears whole or not at all.
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        file.write_all(bytes)?;
        let path = folder.join(format!("{digest}.{suffix}"));
        file.persist(&path)?;
        Ok(printable(path.as_os_str().as_bytes()))
    };
    let mut file = serde_json::to_value(&outcome.report)?;
    file["path"] = store("input.co", input)?.into();
    let (result, output) = match &outcome.result {
        Ok(None) => ("SUCCESS", None),
        Ok(Some(output)) => ("SUCCESS", Some(store("a0.co", output)?)),
        Err(Error::Invalid(_)) => ("INVALID_ARGUMENT", None),
        Err(Error::OutOfResources(_)) => ("OUT_OF_RESOURCES", None),
        Err(_) => ("ERROR", None),
    };
    let report = serde_json::json!({
        "format_version": 1,
        "tool_version": env!("CARGO_PKG_VERSION"),
        "source_isa": SOURCE_ISA,
        "target_isa": TARGET_ISA,
        "entry_trampolines": request.entry_trampolines,
        "strict_mode": request.strict_mode,
        "trap_unpatchable": request.trap_unpatchable,
        "output": output,
        "result": result,
        "files": [file],
    });
    store("json", format!("{report:#}\n").as_bytes()).map(drop)
}
