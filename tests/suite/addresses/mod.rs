//! A seeded property test of compiled HIP: every address must mean afterwards what it meant.
//!
//! What each one means is known from the relocations that `--emit-relocs` keeps. The rewriter gets
//! the object with them, without them, and stripped. Each seed's files stay under `target/tmp/`.

mod listing;
mod program;

use std::collections::HashMap;
use std::path::Path;

use fastrand::Rng;
use goblin::elf::Elf;
use rayon::prelude::*;

use crate::support::{llvm, main_request, run, section, seeds};
use listing::Listing;

const R_AMDGPU_REL32: u32 = 4;
const R_AMDGPU_REL64: u32 = 5;
const R_AMDGPU_ABS64: u32 = 3;

/// What the link says about an object's addresses.
#[derive(Default)]
struct Truth {
    /// By `s_get_pc_i64`: the function that it stands for. The others stand for data.
    formed: HashMap<u64, u64>,
    /// The functions that data points to, absolutely or by distance.
    stored: Vec<u64>,
    relative: usize,
}

impl Truth {
    fn new(object: &[u8]) -> Self {
        let (elf, mut truth) = (Elf::parse(object).unwrap(), Self::default());
        for (index, relocations) in &elf.shdr_relocs {
            let place = &elf.section_headers[elf.section_headers[*index].sh_info as usize];
            for relocation in relocations.iter().filter(|_| place.is_alloc()) {
                let symbol = elf.syms.get(relocation.r_sym).unwrap();
                if !elf.section_headers[symbol.st_shndx].is_executable() {
                    continue;
                }
                let sum = symbol
                    .st_value
                    .wrapping_add_signed(relocation.r_addend.unwrap());
                match (place.is_executable(), relocation.r_type) {
                    (true, R_AMDGPU_REL64) => {
                        truth.formed.insert(relocation.r_offset - 8, sum - 4);
                    }
                    // A descriptor's distance to its kernel, or an address loaded from the GOT.
                    (false, R_AMDGPU_REL64) => {}
                    (true, _) => truth.stored.push(symbol.st_value),
                    (false, R_AMDGPU_ABS64) => truth.stored.push(sum),
                    (false, R_AMDGPU_REL32) => {
                        truth.relative += 1;
                        // The addend also holds the distance from the table's start.
                        let functions = elf.syms.iter().filter(|symbol| symbol.is_function());
                        let starts = functions.map(|function| function.st_value);
                        truth
                            .stored
                            .extend(starts.filter(|&start| start <= sum).max());
                    }
                    (false, other) => panic!("relocation type {other} in data"),
                }
            }
        }
        truth
    }
}

/// The object linked with its relocations, without them, and stripped.
fn build(seed: u64, source: &str, flags: &[&str]) -> [Vec<u8>; 3] {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("addresses-{seed}"));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("in.hip"), source).unwrap();
    let hip = "--offload-arch=gfx1250 --cuda-device-only -nogpulib -nogpuinc -w -S in.hip -o in.s";
    let assemble = "--target=amdgcn-amd-amdhsa -mcpu=gfx1250 -c in.s";
    run(llvm("clang")
        .current_dir(&folder)
        .args(hip.split(' '))
        .args(flags));
    run(llvm("clang").current_dir(&folder).args(assemble.split(' ')));
    ["--emit-relocs", "--no-undefined", "--strip-all"].map(|option| {
        run(llvm("ld.lld")
            .current_dir(&folder)
            .args(["-shared", option, "in.o", "-o", "out"]));
        std::fs::read(folder.join("out")).unwrap()
    })
}

/// Returns how many offsets from data lay in the code, and how many spills and relative entries
/// there were.
fn check(seed: u64) -> [usize; 3] {
    let source = program::generate(&mut Rng::with_seed(seed));
    let flags = [
        ["-O2", "-O3", "-O0", "-O1"][seed as usize % 4],
        ["-fexperimental-relative-c++-abi-vtables", "-fno-rtti", "-g"][seed as usize % 3],
    ];
    let inputs = build(seed, &source, &flags);
    let (truth, before) = (Truth::new(&inputs[0]), Listing::new(&inputs[0]));
    let formed = before.formed();
    for (index, input) in inputs.iter().enumerate() {
        let case = format!("seed {seed}, link {index}");
        assert_eq!(section(input, ".text"), section(&inputs[0], ".text"));
        let result = hotswap_rewrite::rewrite(input, &main_request()).result;
        let output = result
            .unwrap_or_else(|error| panic!("{case}: {error}"))
            .unwrap();
        assert_ne!(
            section(&output, ".text").unwrap().0,
            section(input, ".text").unwrap().0
        );
        for name in [".rela.dyn", ".data", ".data.rel.ro", ".got"] {
            assert_eq!(
                section(&output, name),
                section(input, name),
                "{case}: {name}"
            );
        }
        assert_eq!(constants(&output), constants(input), "{case}");
        let after = Listing::new(&output);
        assert_eq!(after.formed().len(), formed.len(), "{case}");
        for (&(site, old), (_, new)) in formed.iter().zip(after.formed()) {
            match truth.formed.get(&site) {
                Some(&function) => {
                    assert_eq!(old, function, "{case}: {site:#x}");
                    assert_eq!(
                        after.destination(new),
                        before.destination(old),
                        "{case}: {site:#x}"
                    );
                    // It may be compared with the stored one.
                    assert!(
                        new == old || !truth.stored.contains(&old),
                        "{case}: {site:#x}"
                    );
                }
                None => assert_eq!(new, old, "{case}: {site:#x}"),
            }
        }
        for &function in &truth.stored {
            assert_eq!(
                after.destination(function),
                before.destination(function),
                "{case}"
            );
        }
    }
    let offsets = formed
        .iter()
        .filter(|(site, _)| !truth.formed.contains_key(site));
    let inside = offsets.filter(|&&(_, value)| before.holds(value)).count();
    [inside, before.count("v_writelane_b32") / 50, truth.relative]
}

/// `.rodata` without the kernel descriptors.
fn constants(object: &[u8]) -> Vec<u8> {
    let (start, bytes) = section(object, ".rodata").unwrap();
    let (elf, mut bytes) = (Elf::parse(object).unwrap(), bytes.to_vec());
    for symbol in elf
        .dynsyms
        .iter()
        .filter(|s| elf.dynstrtab[s.st_name].ends_with(".kd"))
    {
        bytes[(symbol.st_value - start) as usize..][..64].fill(0);
    }
    bytes
}

#[test]
fn every_address_means_what_it_meant() {
    let seen: Vec<_> = seeds(12).into_par_iter().map(check).collect();
    for kind in 0..3 {
        assert!(seen.iter().any(|counts| counts[kind] > 0), "{seen:?}");
    }
}
