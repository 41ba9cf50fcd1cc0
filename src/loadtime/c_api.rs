//! The C API. `hotswap.h` declares and documents it.

use std::ffi::{CStr, CString, c_char};
use std::num::NonZeroUsize;
use std::ptr::null;

use hotswap_rewrite::{Error, Outcome, Refusal, Request, Result, Target};

use crate::fork;

const ENTRY_TRAMPOLINES: u32 = 1;
const STRICT_MODE: u32 = 2;
const TRAP_UNPATCHABLE: u32 = 4;

#[repr(C)]
enum ApiStatus {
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

#[repr(C)]
struct CSite {
    message: *const c_char,
    kernel: *const c_char,
    rule: *const c_char,
    address: u64,
    next_step: *const c_char,
    file: *const c_char,
    line: u32,
}

/// `hotswap_result`, followed by the owners of what it points to.
#[repr(C)]
struct CResult {
    status: ApiStatus,
    bytes: *const u8,
    size: usize,
    message: *const c_char,
    kernel: *const c_char,
    rule: *const c_char,
    address: u64,
    sites: *const CSite,
    listed_sites: usize,
    total_sites: u64,
    output: Option<Vec<u8>>,
    site_list: Vec<CSite>,
    texts: Vec<CString>,
}

impl CResult {
    fn new(status: ApiStatus) -> Self {
        Self {
            status,
            bytes: null(),
            size: 0,
            message: c"".as_ptr(),
            kernel: null(),
            rule: null(),
            address: u64::MAX,
            sites: null(),
            listed_sites: 0,
            total_sites: 0,
            output: None,
            site_list: Vec::new(),
            texts: Vec::new(),
        }
    }

    fn of(input: &[u8], Outcome { result, report }: Outcome) -> Self {
        let objects = report.objects.iter();
        match result {
            Ok(output) => {
                let total = objects.clone().map(|object| object.trap_count.new).sum();
                let traps = objects.flat_map(|object| &object.traps);
                Self::success(input, output).with_sites(traps.map(|trap| &trap.site), total)
            }
            Err(error) => {
                let total = objects.clone().map(|object| object.refusal_count).sum();
                Self::failure(&error).with_sites(objects.flat_map(|o| &o.refusals), total)
            }
        }
    }

    fn with_sites<'a>(mut self, sites: impl Iterator<Item = &'a Refusal>, total: u64) -> Self {
        for site in sites {
            let source = site.source.as_ref();
            let site = CSite {
                message: self.keep(Some(&site.message)),
                kernel: self.keep(site.kernel.as_deref()),
                rule: self.keep(site.rule),
                address: site.address.unwrap_or(u64::MAX),
                next_step: self.keep(site.next_step),
                file: self.keep(source.map(|source| source.file.as_str())),
                line: source.map_or(0, |source| source.line),
            };
            self.site_list.push(site);
        }
        if !self.site_list.is_empty() {
            self.sites = self.site_list.as_ptr();
        }
        (self.listed_sites, self.total_sites) = (self.site_list.len(), total);
        self
    }

    fn success(input: &[u8], output: Option<Vec<u8>>) -> Self {
        let bytes = output.as_deref().unwrap_or(input);
        Self {
            bytes: bytes.as_ptr(),
            size: bytes.len(),
            output,
            ..Self::new(ApiStatus::Success)
        }
    }

    fn failure(error: &Error) -> Self {
        let mut result = Self::new(match error {
            Error::Refused(_) => ApiStatus::Refused,
            Error::Invalid(_) => ApiStatus::Invalid,
            Error::OutOfResources(_) => ApiStatus::OutOfResources,
            _ => ApiStatus::Internal,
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
        let unknown = self.flags & !(ENTRY_TRAMPOLINES | STRICT_MODE | TRAP_UNPATCHABLE);
        if unknown != 0 {
            return Err(Error::Invalid(format!("unknown flags {unknown:#x}")));
        }
        let mut request = Request::new(target(self.source_isa)?, target(self.target_isa)?)?;
        request.entry_trampolines = self.flags & ENTRY_TRAMPOLINES != 0;
        request.strict_mode = self.flags & STRICT_MODE != 0;
        request.trap_unpatchable = self.flags & TRAP_UNPATCHABLE != 0;
        request.list_kernels = false;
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
        let outcome = fork::hold_off(|| hotswap_rewrite::rewrite(input, &request));
        Ok(CResult::of(input, outcome))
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
