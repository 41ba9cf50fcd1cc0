//! ISA names: which processor, and which stepping of it.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result, invalid, printable};

/// A gfx12.5 processor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Processor {
    /// `gfx1250`, the only one with steppings.
    Gfx1250,
    /// `gfx1250-strict`: gfx1250 code compiled for the A0 stepping.
    Gfx1250Strict,
    /// `gfx1251`.
    Gfx1251,
    /// `gfx12-5-generic`.
    Generic,
}

impl Processor {
    const ALL: [(Self, &str, u8); 4] = [
        (Self::Gfx1250, "gfx1250", 0x49),
        (Self::Gfx1250Strict, "gfx1250-strict", 0xeb),
        (Self::Gfx1251, "gfx1251", 0x5a),
        (Self::Generic, "gfx12-5-generic", 0x5b),
    ];

    /// The processor that the low byte of an ELF header's `e_flags` names.
    pub(crate) fn from_elf_flags(flags: u32) -> Option<Self> {
        let known = Self::ALL.iter().find(|known| known.2 == flags as u8);
        known.map(|known| known.0)
    }

    /// `flags` with this processor in place of the one that they name.
    pub(crate) fn in_elf_flags(self, flags: u32) -> u32 {
        flags & !0xff | u32::from(Self::ALL[self as usize].2)
    }

    /// The processor of this plain name, such as `gfx1250`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let known = Self::ALL.iter().find(|known| known.1 == name);
        known.map(|known| known.0)
    }

    /// Whether a request for this processor covers code that was built for `built_for`.
    pub(crate) fn covers(self, built_for: Self) -> bool {
        self == built_for || (self, built_for) == (Self::Gfx1250, Self::Gfx1250Strict)
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::ALL[*self as usize].1)
    }
}

/// A silicon revision of gfx1250.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stepping {
    /// The first silicon, which needs the stepping rules.
    A0,
    /// The later silicon, which compilers build for.
    B0,
}

/// A parsed ISA name, such as `amdgcn-amd-amdhsa--gfx1250` or `gfx1250-a0`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Target {
    /// The processor.
    pub processor: Processor,
    /// The stepping, if the name gives one.
    pub stepping: Option<Stepping>,
}

impl FromStr for Target {
    type Err = Error;

    /// Takes `[<triple>-]<processor>[:<feature>(+|-)]...` in any letter case.
    fn from_str(name: &str) -> Result<Self> {
        parse(&name.trim().to_ascii_lowercase())
            .map_err(|why| invalid!("bad ISA name '{}': {why}", printable(name.as_bytes())))
    }
}

fn parse(name: &str) -> Result<Target, &'static str> {
    let mut parts = name.split(':');
    let (architecture, processor) = split_triple(parts.next().unwrap_or_default())?;
    let (processor, mut stepping) = match processor {
        "gfx1250-a0" => (Processor::Gfx1250, Some(Stepping::A0)),
        "gfx1250-b0" => (Processor::Gfx1250, Some(Stepping::B0)),
        _ => {
            let known = Processor::named(processor).ok_or(
                "the processor must be gfx1250, gfx1250-a0, gfx1250-b0, gfx1250-strict, gfx1251 \
                 or gfx12-5-generic",
            )?;
            (known, None)
        }
    };
    match (architecture, processor) {
        ("amdgcn" | "amdgpu" | "amdgpu12.5", _)
        | ("amdgpu12.50", Processor::Gfx1250 | Processor::Gfx1250Strict)
        | ("amdgpu12.50s", Processor::Gfx1250Strict)
        | ("amdgpu12.51", Processor::Gfx1251) => {}
        _ => return Err("the architecture must be amdgcn, or the processor's amdgpu spelling"),
    }
    for feature in parts {
        let named = match feature {
            "gfx1250-b0-specific+" => Stepping::B0,
            "gfx1250-b0-specific-" => Stepping::A0,
            // These select no pass.
            "xnack+" | "xnack-" | "sramecc+" | "sramecc-" => continue,
            _ => return Err("a feature is gfx1250-b0-specific, xnack or sramecc, then + or -"),
        };
        if processor != Processor::Gfx1250 {
            return Err("only gfx1250 has steppings");
        }
        if stepping.replace(named).is_some() {
            return Err("it gives the stepping twice");
        }
    }
    Ok(Target {
        processor,
        stepping,
    })
}

/// The architecture and processor of a name without features. The triple is optional, and may
/// follow the offload kind, as in the id of a bundle's entry.
fn split_triple(name: &str) -> Result<(&str, &str), &'static str> {
    if name.starts_with("gfx") {
        return Ok(("amdgcn", name));
    }
    let name = name.trim_start_matches("hipv4-").trim_start_matches("hip-");
    match name.splitn(5, '-').collect::<Vec<_>>()[..] {
        [architecture, "amd", "amdhsa", "" | "unknown", processor] => Ok((architecture, processor)),
        _ => Err("expected a name such as gfx1250 or amdgcn-amd-amdhsa--gfx1250"),
    }
}

/// A target ID such as `gfx1250:xnack-` as its name and its features. Old IDs use `+` for `:`.
pub(crate) fn split_features(id: &[u8]) -> (&[u8], &[u8]) {
    id.split_at(memchr::memchr2(b':', b'+', id).unwrap_or(id.len()))
}

/// The `gfx1250-strict` form of a triple, target ID or bundle entry ID that names gfx1250. The
/// spelling and the features stay.
pub(crate) fn strict_id(id: &[u8]) -> Option<Vec<u8>> {
    let (name, features) = split_features(id);
    let mut fields: Vec<&[u8]> = name.split(|&byte| byte == b'-').collect();
    let processor = fields.iter().position(|field| field.starts_with(b"gfx"));
    if let Some(processor) = processor {
        if fields[processor..] != [b"gfx1250"] {
            return None;
        }
        fields.push(b"strict");
    }
    // From LLVM 24 on, the architecture names the processor too, and may be alone in doing so.
    match fields.iter_mut().find(|field| **field == b"amdgpu12.50") {
        Some(architecture) => *architecture = b"amdgpu12.50s",
        None if processor.is_none() => return None,
        None => {}
    }
    Some([&fields.join(&b'-'), features].concat())
}

#[cfg(test)]
mod tests {
    use super::Processor::*;
    use super::Stepping::*;
    use super::*;

    #[test]
    fn every_spelling_names_its_target() {
        #[rustfmt::skip]
        let spellings = [
            ("amdgcn-amd-amdhsa--gfx1250", Gfx1250, None),
            ("amdgcn-amd-amdhsa-unknown-gfx1250", Gfx1250, None),
            ("amdgpu12.50-amd-amdhsa-unknown-gfx1250", Gfx1250, None),
            ("amdgpu12.51-amd-amdhsa--gfx1251", Gfx1251, None),
            ("amdgpu12.5-amd-amdhsa--gfx12-5-generic", Generic, None),
            ("amdgpu-amd-amdhsa--gfx1250-strict", Gfx1250Strict, None),
            ("amdgpu12.50s-amd-amdhsa-unknown-gfx1250-strict", Gfx1250Strict, None),
            ("hipv4-amdgcn-amd-amdhsa--gfx1250:xnack-", Gfx1250, None),
            ("hip-amdgcn-amd-amdhsa--gfx1251", Gfx1251, None),
            ("amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+", Gfx1250, Some(B0)),
            ("amdgcn-amd-amdhsa--gfx1250:sramecc+:gfx1250-b0-specific-:xnack+", Gfx1250, Some(A0)),
            ("gfx1250", Gfx1250, None),
            ("gfx1250-a0", Gfx1250, Some(A0)),
            ("GFX1250-B0", Gfx1250, Some(B0)),
            (" gfx1251\r", Gfx1251, None),
        ];
        for (name, processor, stepping) in spellings {
            let target: Target = name.parse().unwrap();
            assert_eq!((target.processor, target.stepping), (processor, stepping));
        }
    }

    #[test]
    fn a_strict_id_keeps_its_spelling_and_features() {
        #[rustfmt::skip]
        let ids = [
            ("gfx1250", Some("gfx1250-strict")),
            ("gfx1250:sramecc+:xnack-", Some("gfx1250-strict:sramecc+:xnack-")),
            ("hipv4-amdgcn-amd-amdhsa--gfx1250", Some("hipv4-amdgcn-amd-amdhsa--gfx1250-strict")),
            ("amdgpu12.50-amd-amdhsa-unknown-gfx1250", Some("amdgpu12.50s-amd-amdhsa-unknown-gfx1250-strict")),
            ("hip-amdgpu12.50-amd-amdhsa--", Some("hip-amdgpu12.50s-amd-amdhsa--")),
            ("amdgpu12.50-amd-amdhsa--gfx1250-strict", None),
            ("amdgcn-amd-amdhsa", None),
            ("gfx12500", None),
        ];
        for (id, strict) in ids {
            assert_eq!(strict_id(id.as_bytes()), strict.map(Vec::from), "{id}");
        }
    }

    #[test]
    fn a_bad_name_is_told_its_fault() {
        for (name, fault) in [
            ("", "expected a name"),
            ("not-an-isa", "expected a name"),
            ("amdgcn-amd-amdhsa-gfx1250", "expected a name"),
            ("amdgcn-amd-amdpal--gfx1250", "expected a name"),
            ("amdgcn-amd-amdhsa--gfx942", "the processor must be"),
            ("gfx1251-a0", "the processor must be"),
            ("r600-amd-amdhsa--gfx1250", "the architecture"),
            ("amdgpu12.51-amd-amdhsa--gfx1250", "the architecture"),
            ("gfx1250:xnack", "a feature is"),
            ("gfx1250:", "a feature is"),
            ("gfx1251:gfx1250-b0-specific+", "only gfx1250"),
            ("gfx1250-a0:gfx1250-b0-specific+", "twice"),
            ("gfx1250\x1b[2J", "'gfx1250\\u{1b}[2J'"),
        ] {
            let error = name.parse::<Target>().unwrap_err();
            assert!(
                matches!(&error, Error::Invalid(why) if why.contains(fault)),
                "{error}"
            );
        }
    }
}
