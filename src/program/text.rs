//! The executable sections, with what one decoding pass found out about each dword.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;

use super::marks::Marks;
use crate::elf::Object;
use crate::elf::relocation::{self, Base, Bits};
use crate::isa::{self, Instruction};

pub const S_NOP_0: u32 = 0xBF80_0000;
pub const S_BRANCH: u32 = 0xBFA0_0000;
pub const S_CODE_END: u32 = 0xBF9F_0000;

/// Whether a word is what linkers and assemblers pad with.
pub fn is_fill(word: u32) -> bool {
    matches!(word, 0 | S_NOP_0 | S_CODE_END)
}

/// One executable section.
pub struct Code<'a> {
    /// The section's index.
    pub section: usize,
    pub addresses: Range<u64>,
    /// In a relocatable object, as they would be if it were linked at its made-up addresses.
    bytes: Cow<'a, [u8]>,
    /// Where instructions and undecodable words start. Data has no marks.
    pub starts: Marks,
    /// Branches and calls that hold a 16-bit distance to an instruction.
    pub branches: Marks,
    /// Where control can arrive other than from the instruction before.
    pub labels: Marks,
    /// Instructions that the caller asked to watch for.
    pub sites: Marks,
    /// Undecodable words, and the rare instructions that the analyses look at again.
    pub(super) events: Marks,
    /// Words that start no instruction, or one that runs into the next function.
    pub(super) unknown: Marks,
    pub(super) has_unknown: AtomicBool,
}

pub struct Text<'a> {
    /// By address.
    pub sections: Vec<Code<'a>>,
    /// Branches that the linker will aim at another section, and where, if that is known.
    pub(super) linked_branches: HashMap<u64, Option<u64>>,
}

impl Code<'_> {
    #[inline]
    pub fn bytes(&self, range: Range<u64>) -> &[u8] {
        let start = self.addresses.start;
        &self.bytes[(range.start - start) as usize..(range.end - start) as usize]
    }

    /// The dword at an address at least 4 bytes from the end.
    #[inline]
    pub fn word(&self, address: u64) -> u32 {
        let bytes = self.bytes(address..address + 4);
        u32::from_le_bytes(std::array::from_fn(|i| bytes[i]))
    }

    /// The instruction at one of `starts`; `None` for an undecodable word.
    #[inline]
    pub fn fetch(&self, address: u64) -> Option<Instruction> {
        // Most code has no unknown word, and the test would miss the cache.
        if self.has_unknown.load(Relaxed) && self.unknown.has(address) {
            return None;
        }
        isa::decode(self.bytes(address..self.addresses.end))
    }

    /// Each instruction or undecodable word in a range, with its address.
    pub fn instructions(
        &self,
        range: Range<u64>,
    ) -> impl Iterator<Item = (u64, Option<Instruction>)> {
        (self.starts.within(range)).map(|address| (address, self.fetch(address)))
    }

    /// The instruction that ends at `address`, and where it starts.
    pub fn before(&self, address: u64) -> Option<(u64, Instruction)> {
        let from = address.saturating_sub(16).max(self.addresses.start);
        let start = self.starts.within(from..address).last()?;
        let instruction = self.fetch(start)?;
        (start + instruction.size() as u64 == address).then_some((start, instruction))
    }

    /// The instructions that lead to `address` with no label between, nearest first.
    pub fn straight_before(&self, address: u64) -> impl Iterator<Item = (u64, Instruction)> {
        let step = |address| self.before(address).filter(|_| !self.labels.has(address));
        std::iter::successors(step(address), move |&(address, _)| step(address))
    }

    /// The decodable instructions from `address` on, in address order.
    pub fn following(&self, address: u64) -> impl Iterator<Item = (u64, Instruction)> {
        let step = |address| {
            let is_start = address < self.addresses.end && self.starts.has(address);
            Some((address, is_start.then(|| self.fetch(address))??))
        };
        std::iter::successors(step(address), move |(address, instruction)| {
            step(address + instruction.size() as u64)
        })
    }

    /// Takes back the marks of a range that turned out to be data.
    pub(super) fn forget(&self, range: Range<u64>) {
        for address in range.step_by(4) {
            for marks in [&self.starts, &self.branches, &self.events, &self.sites] {
                marks.remove(address);
            }
        }
    }
}

impl<'a> Text<'a> {
    /// The sections of an object, with nothing marked yet.
    pub(super) fn new(object: &Object<'a>) -> Self {
        let sections = object.code_sections().map(|(index, section)| {
            let addresses = section.addresses();
            Code {
                section: index,
                bytes: section.data.into(),
                starts: Marks::new(&addresses),
                branches: Marks::new(&addresses),
                labels: Marks::new(&addresses),
                sites: Marks::new(&addresses),
                events: Marks::new(&addresses),
                unknown: Marks::new(&addresses),
                has_unknown: AtomicBool::new(false),
                addresses,
            }
        });
        let mut text = Self {
            sections: sections.collect(),
            linked_branches: HashMap::default(),
        };
        if object.is_relocatable() {
            text.link(object);
        }
        text
    }

    /// Applies the PC-relative relocations, so that no analysis needs to know about them.
    fn link(&mut self, object: &Object) {
        let imports = object.imports_address();
        for (table, entry) in object.relocations() {
            let place = object.place_of(table, entry);
            let position = (self.position(place))
                .filter(|&position| table.applies_to == Some(self.sections[position].section));
            let (Some(position), Some((base, bits))) = (position, relocation::formula(entry.kind))
            else {
                continue;
            };
            let code = &mut self.sections[position];
            let defined = object.target_of(table, entry);
            let slot = (imports + 8 * u64::from(entry.symbol)).wrapping_add_signed(entry.addend);
            let target = match base {
                Base::Absolute => continue,
                Base::Place => defined.unwrap_or(slot),
                Base::GotSlot => slot,
            };
            if bits == Bits::Branch && !code.addresses.contains(&target) {
                self.linked_branches.insert(place, defined);
                continue;
            }
            let stored = bits.stored(target.wrapping_sub(place));
            let field = &mut code.bytes.to_mut()[(place - code.addresses.start) as usize..];
            let size = bits.size().min(field.len());
            field[..size].copy_from_slice(&stored[..size]);
        }
    }

    fn position(&self, address: u64) -> Option<usize> {
        let position = (self.sections).partition_point(|code| code.addresses.end <= address);
        (self.sections.get(position)?.addresses.start <= address).then_some(position)
    }

    /// The section that holds an address.
    #[inline]
    pub fn at(&self, address: u64) -> Option<&Code<'a>> {
        Some(&self.sections[self.position(address)?])
    }

    /// The section of an address that is known to be in one.
    #[inline]
    pub fn of(&self, address: u64) -> &Code<'a> {
        self.at(address).expect("the address is in code")
    }

    /// Whether an instruction or an undecodable word starts at an address.
    #[inline]
    pub fn is_start(&self, address: u64) -> bool {
        (self.at(address)).is_some_and(|code| code.starts.has(address))
    }

    /// The instruction that starts at an address, if one does.
    pub fn fetch(&self, address: u64) -> Option<Instruction> {
        let code = self.at(address).filter(|code| code.starts.has(address))?;
        code.fetch(address)
    }

    /// Each branch that the linker will aim at another section of this object, with its target.
    pub fn linked_branches(&self) -> impl Iterator<Item = (u64, u64)> {
        (self.linked_branches.iter()).filter_map(|(&site, &target)| Some((site, target?)))
    }

    /// Where the linker will aim the branch at an address, if that is in another section.
    pub fn linked_target(&self, address: u64) -> Option<u64> {
        self.linked_branches.get(&address).copied().flatten()
    }

    pub(super) fn add_label(&self, address: u64) {
        if let Some(code) = self.at(address).filter(|code| code.starts.has(address)) {
            code.labels.add(address);
        }
    }
}
