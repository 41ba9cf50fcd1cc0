//! Checks the file's headers against the loader's rules, and that data kept its bytes and its
//! address.

use std::collections::BTreeSet;

use goblin::elf::program_header::{PT_DYNAMIC, PT_LOAD, PT_NOTE};
use goblin::elf::section_header::{
    SHT_DYNAMIC, SHT_DYNSYM, SHT_NOBITS, SHT_NOTE, SHT_RELA, SHT_STRTAB, SHT_SYMTAB,
};
use goblin::elf::{ProgramHeader, SectionHeader};

use super::file::{RawElf, maps};
use super::tables::Fields;
use super::{Check, Versions, ensure};

const SECTION_HEADER_SIZE: u64 = 64;

/// The rules of the ELF specification and of the ROCm loader that a file breaks.
fn flaws(file: &RawElf) -> BTreeSet<&'static str> {
    let loads = || file.loads();
    let stored = || {
        file.sections
            .iter()
            .filter(|s| s.sh_type != SHT_NOBITS && s.sh_size > 0)
    };
    let loaded = || stored().filter(|section| section.is_alloc() && !file.is_relocatable());
    let holds = |segment: &ProgramHeader, section: &SectionHeader| {
        maps(segment, section.sh_offset, section.sh_addr, section.sh_size)
    };
    let is_covered = |kind, by| {
        let mut sections = loaded().filter(|section| section.sh_type == kind);
        sections.all(|section| file.segments_of(by).any(|segment| holds(segment, section)))
    };
    let header = &file.header;
    let end = header
        .e_shoff
        .saturating_add(u64::from(header.e_shnum) * SECTION_HEADER_SIZE);
    let rules = [
        (
            "PT_LOAD segments are out of order or overlap",
            file.has_loads_in_order(),
        ),
        (
            "a segment's offset and address disagree modulo its alignment",
            loads().all(|load| load.p_vaddr.wrapping_sub(load.p_offset) % load.p_align.max(1) == 0),
        ),
        (
            "a section is not loaded where it says, or not with its permissions",
            loaded().all(|section| {
                loads().any(|load| {
                    holds(load, section)
                        && (load.is_executable() || !section.is_executable())
                        && (load.is_write() || !section.is_writable())
                })
            }),
        ),
        (
            "a section's address breaks its alignment",
            loaded().all(|section| section.sh_addr % section.sh_addralign.max(1) == 0),
        ),
        (
            "PT_NOTE does not cover a note",
            is_covered(SHT_NOTE, PT_NOTE),
        ),
        (
            "PT_DYNAMIC does not cover .dynamic",
            is_covered(SHT_DYNAMIC, PT_DYNAMIC),
        ),
        (
            "PT_PHDR does not describe the loaded program header table",
            file.has_true_phdr(),
        ),
        (
            "a segment lies past the section header table, where the loader stops reading",
            loads().all(|load| {
                load.p_filesz == 0 || load.p_offset.saturating_add(load.p_filesz) <= end
            }),
        ),
    ];
    let broken = rules.into_iter().filter(|(_, holds)| !holds);
    broken.map(|(flaw, _)| flaw).collect()
}

pub fn check_headers(old: &RawElf, new: &RawElf) -> Check {
    let identity = |file: &RawElf| {
        let header = file.header;
        let kind = (
            header.e_ident[..9].to_vec(),
            header.e_type,
            header.e_machine,
        );
        let base = file
            .segments
            .iter()
            .find(|segment| segment.p_type == PT_LOAD);
        let others = file
            .segments
            .iter()
            .map(|s| s.p_type)
            .filter(|&kind| kind != PT_LOAD);
        (
            kind,
            // `metadata` checks the byte that names the processor.
            header.e_flags >> 8,
            header.e_shstrndx,
            base.map(|load| load.p_vaddr),
            others.collect::<Vec<_>>(),
        )
    };
    ensure!(
        identity(old) == identity(new),
        "the file's identity or its base address changed"
    );
    if let Some(flaw) = flaws(new).difference(&flaws(old)).next() {
        return Err((*flaw).to_owned());
    }
    ensure!(
        old.sections.len() <= new.sections.len(),
        "a section is gone"
    );
    let kind = |s: &SectionHeader| {
        (
            s.sh_name,
            s.sh_type,
            s.sh_flags,
            s.sh_link,
            s.sh_info,
            s.sh_entsize,
        )
    };
    for (index, after) in new.sections.iter().enumerate() {
        let is_sound = match old.sections.get(index) {
            Some(before) => kind(before) == kind(after),
            None => after.is_executable(),
        };
        ensure!(is_sound, "the header of {} changed", new.name(index));
    }
    Ok(())
}

/// Every section that is not code keeps its address and bytes, except what other checks cover.
pub fn check_data(versions: &Versions, fields: &Fields) -> Check {
    let (old, new) = (&versions.old_file, &versions.new_file);
    for (index, section) in versions.old.sections.iter().enumerate() {
        let (before, after) = (&old.sections[index], &new.sections[index]);
        let name = || old.name(index);
        let may_grow =
            before.sh_type == SHT_NOTE || (section.describes_code() && versions.moves.moves_code);
        if section.is_code() || may_grow {
            continue;
        }
        ensure!(before.sh_addr == after.sh_addr, "{} moved", name());
        let (old_bytes, new_bytes) = (old.data(index), new.data(index));
        let is_same = match before.sh_type {
            SHT_SYMTAB | SHT_DYNSYM | SHT_RELA => true,
            SHT_STRTAB => new_bytes.starts_with(old_bytes),
            _ if before.sh_size != after.sh_size => false,
            _ => fields
                .first_unexplained(index, 0, old_bytes, new_bytes)
                .is_none(),
        };
        ensure!(is_same, "the contents of {} changed", name());
    }
    Ok(())
}
