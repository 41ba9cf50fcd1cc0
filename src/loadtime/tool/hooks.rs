//! The functions that stand in the runtime's tables.
//!
//! Each has the contract of the HSA function that it replaces, and passes its arguments on to that
//! function. This is the safety argument for all of the file's `unsafe`.
#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "one argument covers them, above"
)]

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::hsa::{self, Agent, CodeObjectReader, Executable, HsaStatus, Loaded, Options};
use super::load::load;
use super::source::Source;
use super::state;

/// # Safety
/// `core` is a core table of a known layout.
pub unsafe fn install(core: *mut c_void) {
    unsafe {
        hsa::ITERATE_AGENTS.take(core, None);
        hsa::AGENT_GET_INFO.take(core, None);
        hsa::GET_EXTENSION_TABLE.take(core, Some(get_extension_table));
        hsa::GET_MAJOR_EXTENSION_TABLE.take(core, Some(get_major_extension_table));
        hsa::READER_FROM_FILE.take(core, Some(reader_from_file));
        hsa::READER_FROM_MEMORY.take(core, Some(reader_from_memory));
        hsa::READER_DESTROY.take(core, Some(reader_destroy));
        hsa::LOAD_AGENT_CODE_OBJECT.take(core, Some(load_agent_code_object));
        hsa::LOAD_PROGRAM_CODE_OBJECT.take(core, Some(load_program_code_object));
        hsa::LOAD_CODE_OBJECT.take(core, Some(load_code_object));
        hsa::EXECUTABLE_DESTROY.take(core, Some(executable_destroy));
    }
}

/// A panic fails the call, and Rust prints its cause.
fn guarded(call: impl FnOnce() -> HsaStatus) -> HsaStatus {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or(hsa::ERROR)
}

// The reader for a part of a file is in no core table. Programs get it from the loader extension's
// table by either of two calls.

unsafe extern "C" fn get_extension_table(
    extension: u16,
    major: u16,
    minor: u16,
    table: *mut c_void,
) -> HsaStatus {
    guarded(|| unsafe {
        let status = hsa::GET_EXTENSION_TABLE.next()(extension, major, minor, table);
        if is_loader_table(status, extension, major) && minor >= 2 {
            hsa::READER_FROM_FILE_SLICE.take(table, Some(reader_from_file_slice));
        }
        status
    })
}

unsafe extern "C" fn get_major_extension_table(
    extension: u16,
    major: u16,
    size: usize,
    table: *mut c_void,
) -> HsaStatus {
    guarded(|| unsafe {
        let status = hsa::GET_MAJOR_EXTENSION_TABLE.next()(extension, major, size, table);
        if is_loader_table(status, extension, major) && size >= hsa::READER_FROM_FILE_SLICE.end() {
            hsa::READER_FROM_FILE_SLICE.take(table, Some(reader_from_file_slice));
        }
        status
    })
}

fn is_loader_table(status: HsaStatus, extension: u16, major: u16) -> bool {
    (status, extension, major) == (hsa::SUCCESS, hsa::EXTENSION_AMD_LOADER, 1)
}

unsafe extern "C" fn reader_from_memory(
    start: *const u8,
    size: usize,
    reader: *mut CodeObjectReader,
) -> HsaStatus {
    guarded(|| unsafe {
        let status = hsa::READER_FROM_MEMORY.next()(start, size, reader);
        note_reader(status, reader, || Source::memory(start, size))
    })
}

unsafe extern "C" fn reader_from_file(file: c_int, reader: *mut CodeObjectReader) -> HsaStatus {
    guarded(|| unsafe {
        let status = hsa::READER_FROM_FILE.next()(file, reader);
        note_reader(status, reader, || Source::file(file, 0, 0))
    })
}

unsafe extern "C" fn reader_from_file_slice(
    file: c_int,
    offset: usize,
    size: usize,
    reader: *mut CodeObjectReader,
) -> HsaStatus {
    guarded(|| unsafe {
        let status = hsa::READER_FROM_FILE_SLICE.next()(file, offset, size, reader);
        note_reader(status, reader, || Source::file(file, offset, size))
    })
}

unsafe fn note_reader(
    status: HsaStatus,
    reader: *const CodeObjectReader,
    source: impl FnOnce() -> Source,
) -> HsaStatus {
    if status == hsa::SUCCESS {
        let (reader, source) = (unsafe { *reader }, Arc::new(source()));
        state::with(|state| state.readers.insert(reader, source));
    }
    status
}

unsafe extern "C" fn reader_destroy(reader: CodeObjectReader) -> HsaStatus {
    guarded(|| {
        state::with(|state| state.readers.remove(&reader));
        unsafe { hsa::READER_DESTROY.next()(reader) }
    })
}

unsafe extern "C" fn load_agent_code_object(
    executable: Executable,
    agent: Agent,
    reader: CodeObjectReader,
    options: Options,
    loaded: Loaded,
) -> HsaStatus {
    load_from_reader(executable, Some(agent), reader, |reader| unsafe {
        hsa::LOAD_AGENT_CODE_OBJECT.next()(executable, agent, reader, options, loaded)
    })
}

unsafe extern "C" fn load_program_code_object(
    executable: Executable,
    reader: CodeObjectReader,
    options: Options,
    loaded: Loaded,
) -> HsaStatus {
    load_from_reader(executable, None, reader, |reader| unsafe {
        hsa::LOAD_PROGRAM_CODE_OBJECT.next()(executable, reader, options, loaded)
    })
}

/// New bytes get a reader of their own, so that the URI which debuggers follow names them and not
/// the old file.
fn load_from_reader(
    executable: Executable,
    agent: Option<Agent>,
    reader: CodeObjectReader,
    next: impl FnOnce(CodeObjectReader) -> HsaStatus,
) -> HsaStatus {
    let source = || state::with(|state| state.readers.get(&reader).cloned());
    let pass_on = |output: Option<&[u8]>| {
        let Some(output) = output else {
            return next(reader);
        };
        let mut reader = CodeObjectReader::default();
        let mut status =
            unsafe { hsa::READER_FROM_MEMORY.next()(output.as_ptr(), output.len(), &mut reader) };
        if status == hsa::SUCCESS {
            status = next(reader);
            unsafe { hsa::READER_DESTROY.next()(reader) };
        }
        status
    };
    guarded(|| load(executable, agent, source, pass_on))
}

/// The deprecated call has no reader: its code object is the address of the ELF file.
unsafe extern "C" fn load_code_object(
    executable: Executable,
    agent: Agent,
    elf: *const u8,
    options: Options,
) -> HsaStatus {
    let source = || Some(Arc::new(Source::unsized_elf(elf)));
    let pass_on = |output: Option<&[u8]>| unsafe {
        hsa::LOAD_CODE_OBJECT.next()(
            executable,
            agent,
            output.map_or(elf, <[u8]>::as_ptr),
            options,
        )
    };
    guarded(|| {
        load(
            executable,
            Some(agent).filter(|agent| agent.0 != 0),
            source,
            pass_on,
        )
    })
}

unsafe extern "C" fn executable_destroy(executable: Executable) -> HsaStatus {
    guarded(|| {
        let entries = state::with(|state| state.executables.remove(&executable));
        let status = unsafe { hsa::EXECUTABLE_DESTROY.next()(executable) };
        match (entries, status) {
            (None, _) => {}
            (Some(entries), hsa::SUCCESS) => {
                drop(entries);
                state::with(|state| state.cache.trim());
            }
            (Some(entries), _) => drop(state::with(|state| {
                state.executables.insert(executable, entries)
            })),
        }
        status
    })
}
