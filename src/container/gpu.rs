//! Which GPU a piece of device code is for, from its ELF header or from a name.

use std::fmt;

use object::elf;

use super::bytes::integer;
use super::code_object::suits_any_gpu;
use super::formats::elf_machine;
use crate::error::printable;
use crate::target::{Processor, split_features};

/// The values of `EF_AMDGPU_MACH` from 0x20 on, as LLVM names them; `-` is unassigned.
const MACHINES: &str = "600 601 700 701 702 703 704 - 801 802 803 810 900 902 904 906 \
    908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a \
    940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 - 1201 950 \
    - 9-generic 10-1-generic 10-3-generic 11-generic 1152 - - 1153 12-generic 1251 - - - - \
    9-4-generic";

/// The pseudo-processor of SPIR-V that the runtime compiles for whatever GPU it finds.
const SPIRV: &str = "amdgcnspirv";

/// Shipped IDs have about 50 bytes.
pub(super) const MAX_ID: usize = 512;

/// A GPU, by a printable name without features.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Gpu(String);

impl Gpu {
    /// What `bytes` is for, if it is a code object.
    pub(super) fn of_object(bytes: &[u8]) -> Option<Self> {
        let is_object =
            elf_machine(bytes)? == elf::EM_AMDGPU && elf::FileClass(bytes[4]) != elf::ELFCLASS32;
        let flags = integer(bytes, 48, 4).filter(|_| is_object)?;
        Some(Self::from_elf_flags(flags as u32))
    }

    /// What an image serves, unless it is empty. A code object's own header outranks its `id`.
    pub(super) fn of_image(image: &[u8], id: &[u8]) -> Option<Self> {
        let is_device_code = !image.is_empty() && !id.starts_with(b"host-");
        let own = Self::of_object(image).filter(|_| !suits_any_gpu(image));
        is_device_code.then(|| own.unwrap_or_else(|| Self::from_id(id)))
    }

    fn from_elf_flags(flags: u32) -> Self {
        if let Some(processor) = Processor::from_elf_flags(flags) {
            return Self(processor.to_string());
        }
        let machine = usize::from(flags as u8);
        let known = machine
            .checked_sub(0x20)
            .and_then(|index| MACHINES.split(' ').nth(index));
        Self(match known {
            None | Some("-") => format!("AMDGPU machine {machine:#x}"),
            Some(name) => format!("gfx{name}"),
        })
    }

    /// From a target ID such as `gfx942:xnack-`, alone or at the end of a bundle entry's ID.
    pub(super) fn from_id(id: &[u8]) -> Self {
        let id = printable(split_features(&id[..id.len().min(MAX_ID)]).0);
        if let Some(at) = id.find("gfx").or_else(|| id.find(SPIRV)) {
            return Self(id[at..].to_owned());
        }
        // From LLVM 24 on, the triple alone can name the processor.
        Self(match id.split('-').find_map(|f| f.strip_prefix("amdgpu")) {
            Some("12.5") => Processor::Generic.to_string(),
            Some("12.50s") => Processor::Gfx1250Strict.to_string(),
            Some(version) if !version.is_empty() => format!("gfx{}", version.replace('.', "")),
            _ => id.trim_end_matches('-').to_owned(),
        })
    }

    /// Whether a request for `processor` concerns code for this GPU.
    pub(super) fn is_covered_by(&self, processor: Processor) -> bool {
        Processor::named(&self.0).is_some_and(|built_for| processor.covers(built_for))
    }

    pub(super) fn is(&self, processor: Processor) -> bool {
        Processor::named(&self.0) == Some(processor)
    }

    pub(super) fn is_generic(&self) -> bool {
        self.is(Processor::Generic)
    }

    pub(super) fn is_amd(&self) -> bool {
        self.0.starts_with("gfx")
    }

    pub(super) fn is_spirv(&self) -> bool {
        self.0 == SPIRV
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_id_gives_the_processor() {
        for (id, name) in [
            ("hipv4-amdgcn-amd-amdhsa--gfx1250", "gfx1250"),
            ("hip-amdgcn-amd-amdhsa-gfx1250", "gfx1250"),
            ("hip-amdgcn-amd-amdhsa-unknown-gfx1250:xnack-", "gfx1250"),
            ("openmp-amdgcn-amd-amdhsa--gfx1250-strict", "gfx1250-strict"),
            ("hip-amdgpu12.50-amd-amdhsa-unknown-gfx1250", "gfx1250"),
            ("hip-amdgpu12.50-amd-amdhsa--", "gfx1250"),
            ("hip-amdgpu12.50s-amd-amdhsa--", "gfx1250-strict"),
            ("hip-amdgpu12.5-amd-amdhsa--", "gfx12-5-generic"),
            ("hip-spirv64-amd-amdhsa--amdgcnspirv", "amdgcnspirv"),
            ("gfx90a:sramecc+:xnack-", "gfx90a"),
            ("sm_90", "sm_90"),
        ] {
            assert_eq!(Gpu::from_id(id.as_bytes()).0, name, "{id}");
        }
    }
}
