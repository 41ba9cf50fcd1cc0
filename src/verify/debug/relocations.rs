//! The static relocations of the sections that describe code.

use foldhash::HashMap;
use goblin::elf::section_header::SHT_RELA;

use super::Comparison;
use crate::elf::Object;
use crate::elf::Section;
use crate::elf::relocation::{Base, R_AMDGPU_RELATIVE64, StoredBits, formula};
use crate::verify::file::RawElf;
use crate::verify::{Check, ensure};

/// One relocation.
#[derive(PartialEq)]
pub struct Link {
    /// The offset of its field in its section.
    pub offset: u64,
    /// Its type and its symbol.
    identity: (u32, usize),
    /// Which bits it stores and what they are relative to, unless it is left to the linker.
    formula: Option<(StoredBits, u64)>,
    /// The addend alone, where it has no formula.
    pub target: u64,
    pub is_to_code: bool,
}

impl Link {
    /// Gives its field the value for a target.
    pub fn store(&self, data: &mut [u8], target: u64) {
        let tail = data.get_mut(self.offset as usize..).unwrap_or_default();
        if let Some((bits, origin)) = self.formula {
            let value = bits.stored(target.wrapping_sub(origin));
            tail.iter_mut()
                .zip(&value[..bits.size()])
                .for_each(|(to, from)| *to = *from);
        }
    }

    /// Whether its field holds its value. The field holds a tombstone if the linker folded the
    /// code.
    pub fn is_stored_in(&self, data: &[u8]) -> bool {
        let tail = data.get(self.offset as usize..).unwrap_or_default();
        self.formula.is_some_and(|(bits, origin)| {
            tail.starts_with(&bits.stored(self.target.wrapping_sub(origin))[..bits.size()])
        })
    }
}

/// The relocations of one version, by the section that they apply to.
pub fn read(
    file: &RawElf,
    input: &Object,
    address_of: impl Fn(usize) -> u64,
) -> Check<HashMap<usize, Vec<Link>>> {
    let mut all = HashMap::<_, Vec<_>>::default();
    for (table, header) in file.sections.iter().enumerate() {
        let index = header.sh_info as usize;
        if header.sh_type != SHT_RELA
            || !input
                .sections
                .get(index)
                .is_some_and(Section::describes_code)
        {
            continue;
        }
        let symbols = file.symbols(header.sh_link as usize)?;
        let address = address_of(index);
        // A relocatable object counts places and symbols from their sections.
        let base = |address| if file.is_relocatable() { address } else { 0 };
        let links = all.entry(index).or_default();
        for entry in &file.relocations(table)? {
            let place = entry.r_offset.wrapping_add(base(address));
            let symbol = symbols.get(entry.r_sym);
            let defined =
                symbol.filter(|symbol| (1..input.sections.len()).contains(&symbol.st_shndx));
            let is_resolved =
                defined.is_some() || (entry.r_sym, entry.r_type) == (0, R_AMDGPU_RELATIVE64);
            let formula = formula(entry.r_type).filter(|_| is_resolved);
            let defined = defined.filter(|_| formula.is_some());
            let value =
                defined.map_or(0, |s| s.st_value.wrapping_add(base(address_of(s.st_shndx))));
            let origin = |base| if base == Base::Absolute { 0 } else { place };
            links.push(Link {
                offset: place.wrapping_sub(address),
                identity: (entry.r_type, entry.r_sym),
                formula: formula.map(|(base, bits)| (bits, origin(base))),
                target: value.wrapping_add_signed(entry.r_addend.unwrap_or(0)),
                is_to_code: defined.is_some_and(|s| input.sections[s.st_shndx].is_code()),
            });
        }
    }
    all.values_mut()
        .for_each(|links| links.sort_by_key(|link| link.offset));
    Ok(all)
}

/// Each relocation must be at its field, and yield what that now holds, once the field is checked.
pub fn check(section: &Comparison) -> Check {
    let (old, new) = (&section.versions.old, &section.versions.new);
    let (added, kept): (Vec<&Link>, Vec<_>) = new
        .links
        .iter()
        .partition(|link| section.is_inserted(link.offset));
    ensure!(
        kept.len() == old.links.len()
            && added
                .iter()
                .all(|link| link.formula.is_none() || link.is_stored_in(&new.data)),
        "it lost a relocation, or gained a wrong one"
    );
    for (before, after) in old.links.iter().zip(kept) {
        let expected = section.target_for(before);
        let excess = after.target.wrapping_sub(expected) as i64;
        let has_target = match before.formula.filter(|_| before.is_stored_in(&old.data)) {
            Some((StoredBits::All, _)) => after.is_stored_in(&new.data),
            // The field shows only the low half of the target.
            Some((StoredBits::Low, _)) => {
                after.is_stored_in(&new.data) && i32::try_from(excess).is_ok()
            }
            _ => excess == 0,
        };
        ensure!(
            (after.identity, after.offset) == (before.identity, section.moved(before.offset))
                && has_target,
            "the relocation at {:#x} does not refer to what it did",
            before.offset
        );
    }
    Ok(())
}
