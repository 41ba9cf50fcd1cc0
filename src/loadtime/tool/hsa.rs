//! The part of the HSA runtime's interface that the tool uses, with the runtime's names.
//!
//! Every public function of the runtime calls through a table. A tool saves an entry, stores its
//! own function there, and passes calls on to the saved one.

use std::ffi::{c_char, c_int, c_void};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};

pub type HsaStatus = u32;
pub const SUCCESS: HsaStatus = 0;
pub const INFO_BREAK: HsaStatus = 1;
pub const ERROR: HsaStatus = 0x1000;
pub const OUT_OF_RESOURCES: HsaStatus = 0x1008;
pub const INVALID_CODE_OBJECT: HsaStatus = 0x1010;
pub const INVALID_CODE_OBJECT_READER: HsaStatus = 0x1021;

pub const AGENT_INFO_NAME: u32 = 0;
pub const AGENT_INFO_ASIC_REVISION: u32 = 0xa012;
pub const EXTENSION_AMD_LOADER: u16 = 0x201;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Agent(pub u64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Executable(u64);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct CodeObjectReader(u64);

/// The loader's options, and the place for the handle of the loaded object. Both are passed on.
pub type Options = *const c_char;
pub type Loaded = *mut c_void;

/// The start of every table.
#[repr(C)]
pub struct TableVersion {
    pub major: u32,
    pub size: u32,
    step: u32,
    reserved: u32,
}

#[repr(C)]
pub struct RootTable {
    version: TableVersion,
    pub core: *mut TableVersion,
}

/// The major versions of the core table whose layout is known. A new one may move entries.
pub const CORE_MAJORS: [u32; 2] = [1, 2];

/// An entry of a table, and the function of type `F` that it held before the tool came.
pub struct ApiSlot<F> {
    offset: usize,
    next: AtomicPtr<c_void>,
    signature: PhantomData<F>,
}

impl<F: Copy> ApiSlot<F> {
    const fn at(offset: usize) -> Self {
        assert!(size_of::<F>() == size_of::<*mut c_void>());
        Self {
            offset,
            next: AtomicPtr::new(std::ptr::null_mut()),
            signature: PhantomData,
        }
    }

    /// The least size of a table that has this entry.
    pub fn end(&self) -> usize {
        self.offset + size_of::<F>()
    }

    /// Saves the entry, and stores `hook` in its place if there is one.
    ///
    /// # Safety
    /// `table` is the table that this slot belongs to, and is at least [`Self::end`] bytes long.
    pub unsafe fn take(&self, table: *mut c_void, hook: Option<F>) {
        // SAFETY: the entry lies in the table, and `F` is a function pointer.
        unsafe {
            let entry = table.byte_add(self.offset).cast::<*mut c_void>();
            let old = entry.read();
            if let Some(hook) = hook {
                entry.cast::<F>().write(hook);
            }
            // Another tool may hand back a table that has our hook already.
            if hook.is_none() || entry.read() != old {
                self.next.store(old, Ordering::Release);
            }
        }
    }

    /// The saved function: that of the next tool, or the runtime's own.
    pub fn next(&self) -> F {
        let next = self.next.load(Ordering::Acquire);
        assert!(!next.is_null(), "the runtime's table has an empty entry");
        // SAFETY: `take` read it from an entry of this type.
        unsafe { std::mem::transmute_copy(&next) }
    }
}

macro_rules! slots {
    ($($name:ident at $offset:literal: fn($($parameter:ty),*);)*) => {
        $(pub static $name: ApiSlot<unsafe extern "C" fn($($parameter),*) -> HsaStatus> = ApiSlot::at($offset);)*
    };
}

// Of the core table.
slots! {
    GET_EXTENSION_TABLE at 48: fn(u16, u16, u16, *mut c_void);
    ITERATE_AGENTS at 56: fn(extern "C" fn(Agent, *mut c_void) -> HsaStatus, *mut c_void);
    AGENT_GET_INFO at 64: fn(Agent, u32, *mut c_void);
    EXECUTABLE_DESTROY at 688: fn(Executable);
    LOAD_CODE_OBJECT at 696: fn(Executable, Agent, *const u8, Options);
    GET_MAJOR_EXTENSION_TABLE at 800: fn(u16, u16, usize, *mut c_void);
    READER_FROM_FILE at 936: fn(c_int, *mut CodeObjectReader);
    READER_FROM_MEMORY at 944: fn(*const u8, usize, *mut CodeObjectReader);
    READER_DESTROY at 952: fn(CodeObjectReader);
    LOAD_PROGRAM_CODE_OBJECT at 968: fn(Executable, CodeObjectReader, Options, Loaded);
    LOAD_AGENT_CODE_OBJECT at 976: fn(Executable, Agent, CodeObjectReader, Options, Loaded);
}

// Of the table of AMD's loader extension, from version 1.2 on.
slots! {
    READER_FROM_FILE_SLICE at 40: fn(c_int, usize, usize, *mut CodeObjectReader);
}
