//! What is fuzzed, and what must hold for any input. The libFuzzer target in `fuzz/` shares this.
//!
//! An input is a whole file, so that the command can replay a finding. A part says which of its
//! bytes are mutated, and [`sealed`] mends what would keep mutations from reaching the parser.

use std::ops::Range;

use hotswap_rewrite::tree::Visit;
use hotswap_rewrite::{EntryPlacement, Error, Request, isa};
use object::{Object as _, ObjectSection as _, SectionKind};

/// The parts whose seeds come from `containers/formats.py`.
pub const FORMATS: [&str; 9] = [
    "kpack",
    "aks2",
    "offload",
    "zip",
    "tar",
    "compressed",
    "sqlite",
    "listings",
    "embedded",
];

pub fn is_container(part: &str) -> bool {
    part == "containers" || FORMATS.contains(&part)
}

/// The file for an input: a tar header gets its checksum, and the body of an AKS2 file is compressed.
pub fn sealed(part: &str, input: &[u8]) -> Vec<u8> {
    let mut file = input.to_vec();
    match part {
        "aks2" if file.len() > 16 => {
            file.truncate(16);
            file.extend(liblzma::encode_all(&input[16..], 0).unwrap());
        }
        "tar" | "listings" => {
            for at in memchr::memmem::find_iter(input, "ustar") {
                if let Some(header) = at
                    .checked_sub(257)
                    .and_then(|at| file.get_mut(at..at + 512))
                {
                    header[148..156].fill(b' ');
                    let sum: u32 = header.iter().map(|&byte| u32::from(byte)).sum();
                    header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
                }
            }
        }
        _ => {}
    }
    file
}

/// The bytes of a file that belong to a part.
pub fn regions(part: &str, file: &[u8]) -> Vec<Range<usize>> {
    let sections = |is_wanted: &dyn Fn(&str, SectionKind) -> bool| -> Vec<Range<usize>> {
        let object = object::File::parse(file).ok();
        let sections = object.iter().flat_map(|object| object.sections());
        let wanted = sections.filter(|s| is_wanted(s.name().unwrap_or_default(), s.kind()));
        let ranges = wanted.filter_map(|section| section.file_range());
        (ranges.map(|(start, size)| start as usize..start.saturating_add(size) as usize)).collect()
    };
    let ends = |size: usize| {
        [
            0..size.min(file.len()),
            file.len().saturating_sub(size)..file.len(),
        ]
    };
    let is_debug = |name: &str| {
        ["debug", "frame", "gdb", "stack"]
            .iter()
            .any(|w| name.contains(w))
    };
    let mut regions = match part {
        "elf" => {
            let tables = ["sym", "str", "rela", "dynamic", "rodata"];
            let tables = sections(&|name, _| tables.iter().any(|word| name.contains(word)));
            [tables, ends(64).into(), ends(600).into(), ends(1500).into()].concat()
        }
        "metadata" => sections(&|_, kind| kind == SectionKind::Note),
        "code" => sections(&|_, kind| kind == SectionKind::Text),
        "dwarf" => sections(&|name, _| is_debug(name)),
        // Headers and tables lie at the two ends.
        part if is_container(part) => {
            [ends(128), ends(1024), ends(4096), ends(file.len())].concat()
        }
        "decoder" | "rewrite" => ends(file.len()).into(),
        _ => panic!("{part} is no part"),
    };
    regions.retain(|region| region.start < region.end && region.end <= file.len());
    regions
}

/// Decodes and prints from every dword.
pub fn check_decoder(bytes: &[u8]) {
    for start in (0..bytes.len()).step_by(4) {
        if let Some(instruction) = isa::decode(&bytes[start..]) {
            let own = &bytes[start..start + instruction.size()];
            assert_eq!(isa::decode(own), Some(instruction));
            assert!(!instruction.to_string().is_empty());
            assert!(
                instruction.operands().iter().all(|o| o.reads || o.writes),
                "{instruction}"
            );
        }
    }
}

/// Any file is rewritten to a fixed point, or turned down. Returns which; or the verifier's
/// objection, if it took the verifier to stop a damaged file.
pub fn check_rewrite(file: &[u8]) -> Result<bool, String> {
    let request = request_for(file);
    // A file that is met in a folder is searched on past its damage.
    let visit = Visit {
        request: &request,
        found_as: Some(b"file"),
        is_brief: true,
        progress: &|_| {},
    };
    let is_found =
        !file.starts_with(b"\x7fELF") && file.iter().fold(0, |all, byte| all ^ byte) % 2 == 0;
    let rewrite = |file: &[u8]| match is_found {
        true => visit.rewrite(file).result,
        false => hotswap_rewrite::rewrite(file, &request).result,
    };
    match rewrite(file) {
        Ok(Some(output)) => {
            let again = rewrite(&output);
            assert_eq!(
                again.map(|output| output.is_some()),
                Ok(false),
                "{request:?}"
            );
            Ok(true)
        }
        Ok(None) => Ok(true),
        Err(Error::Verification(why)) => Err(why),
        // The library turns a panic into this.
        Err(Error::Internal(why)) => panic!("{why}"),
        Err(_) => Ok(false),
    }
}

/// One of the requests, by the sum of the bytes.
fn request_for(file: &[u8]) -> Request {
    let choice = file.iter().fold(0, |sum: u8, &byte| sum.wrapping_add(byte)) % 8;
    let target = if choice < 2 {
        "gfx1250-b0"
    } else {
        "gfx1250-a0"
    };
    let mut request = Request::new("gfx1250-b0".parse().unwrap(), target.parse().unwrap()).unwrap();
    request.entry_trampolines = choice != 2;
    request.strict_mode = choice == 1;
    request.entry_placement = match choice {
        3 => Some(EntryPlacement::Inline),
        4 => Some(EntryPlacement::Stub),
        _ => None,
    };
    request.list_patches = choice == 5;
    request
}
