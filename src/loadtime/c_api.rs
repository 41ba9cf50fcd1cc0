//! The C API. `hotswap.h` declares and documents it.

use std::ffi::{CStr, CString, c_char};
use std::num::NonZeroUsize;
use std::ptr::null;

use hotswap_rewrite::{Error, Request, Result, Target, rewrite_bytes};

use crate::fork;

const ENTRY_TRAMPOLINES: u32 = 1;
const STRICT_MODE: u32 = 2;

#[repr(C)]
enum Status {
    Success,
    Refused,
    Invalid,
    OutOfResources,
    Internal,
}

#[repr(C)]
struct CRequest {
    source_isa: *const c_char,
    target_isa: *const c_char,
    flags: u32,
    threads: u32,
}

/// `hotswap_result`, followed by the owners of what it points to.
#[repr(C)]
struct CResult {
    status: Status,
    bytes: *const u8,
    size: usize,
    message: *const c_char,
    kernel: *const c_char,
    rule: *const c_char,
    address: u64,
    output: Option<Vec<u8>>,
    texts: Vec<CString>,
}

impl CResult {
    fn new(status: Status) -> Self {
        Self {
            status,
            bytes: null(),
            size: 0,
            message: c"".as_ptr(),
            kernel: null(),
            rule: null(),
            address: u64::MAX,
            output: None,
            texts: Vec::new(),
        }
    }

    fn success(input: &[u8], output: Option<Vec<u8>>) -> Self {
        let bytes = output.as_deref().unwrap_or(input);
        Self {
            bytes: bytes.as_ptr(),
            size: bytes.len(),
            output,
            ..Self::new(Status::Success)
        }
    }

    fn failure(error: &Error) -> Self {
        let mut result = Self::new(match error {
            Error::Refused(_) => Status::Refused,
            Error::Invalid(_) => Status::Invalid,
            Error::OutOfResources(_) => Status::OutOfResources,
            _ => Status::Internal,
        });
        result.message = result.keep(Some(&error.to_string()));
        if let Error::Refused(refusal) = error {
            result.kernel = result.keep(refusal.kernel.as_deref());
            result.rule = result.keep(refusal.rule);
            result.address = refusal.address.unwrap_or(u64::MAX);
        }
        result
    }

    /// A C copy of `text` that lives as long as the result.
    fn keep(&mut self, text: Option<&str>) -> *const c_char {
        // Names from the input are escaped, so no text holds a zero byte.
        let copy = text.map(|text| CString::new(text).unwrap_or_default());
        copy.map_or(null(), |copy| self.texts.push_mut(copy).as_ptr())
    }
}

impl CRequest {
    /// # Safety
    /// Each name is null or a C string.
    unsafe fn parse(&self) -> Result<Request> {
        let target = |name: *const c_char| -> Result<Target> {
            if name.is_null() {
                return Err(Error::Invalid("an ISA name is null".into()));
            }
            // SAFETY: the caller vouches for it.
            unsafe { CStr::from_ptr(name) }.to_string_lossy().parse()
        };
        let unknown = self.flags & !(ENTRY_TRAMPOLINES | STRICT_MODE);
        if unknown != 0 {
            return Err(Error::Invalid(format!("unknown flags {unknown:#x}")));
        }
        let mut request = Request::new(target(self.source_isa)?, target(self.target_isa)?)?;
        request.entry_trampolines = self.flags & ENTRY_TRAMPOLINES != 0;
        request.strict_mode = self.flags & STRICT_MODE != 0;
        request.threads = NonZeroUsize::new(self.threads as usize);
        Ok(request)
    }
}

/// # Safety
/// `input` is null or has `size` bytes, and the request is as `hotswap.h` describes it.
#[unsafe(no_mangle)]
unsafe extern "C" fn hotswap_rewrite(
    input: *const u8,
    size: usize,
    request: Option<&CRequest>,
) -> Box<CResult> {
    let rewrite = || {
        let request = request.ok_or_else(|| Error::Invalid("the request is null".into()))?;
        if input.is_null() {
            return Err(Error::Invalid("the input is null".into()));
        }
        // SAFETY: the caller vouches for both.
        let (input, request) =
            unsafe { (std::slice::from_raw_parts(input, size), request.parse()?) };
        let output = fork::hold_off(|| rewrite_bytes(input, &request))?;
        Ok(CResult::success(input, output))
    };
    let result = std::panic::catch_unwind(rewrite);
    let result = result.unwrap_or_else(|_| Err(Error::Internal("a panic".into())));
    Box::new(result.unwrap_or_else(|error| CResult::failure(&error)))
}

#[unsafe(no_mangle)]
extern "C" fn hotswap_result_free(_result: Option<Box<CResult>>) {}

#[unsafe(no_mangle)]
extern "C" fn hotswap_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
