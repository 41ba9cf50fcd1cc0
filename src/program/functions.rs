//! Cuts the code sections into functions and data.

use std::ops::{Deref, DerefMut, Range};
use std::sync::OnceLock;

use super::AddressIndex;
use super::entries::EntryPoints;
use super::scan_results::ScanResults;
use super::text::{Code, Text, is_fill};
use crate::elf::{Descriptor, Object, Section};
use crate::isa::op;

/// A part of an executable section, which ends where the next one starts.
pub struct Function<'a> {
    pub range: Range<u64>,
    pub name: Option<&'a [u8]>,
    /// Its symbol's size; 0 if it has none.
    declared_size: u64,
    /// Data among the code, which is never decoded.
    pub is_data: bool,
    /// Whether it is known that none of its short branches leaves it.
    pub has_only_local_branches: bool,
    /// Whether the scan met an instruction that may select a VGPR bank other than 0.
    pub(super) writes_banks: bool,
    written_sgprs: OnceLock<u128>,
}

/// An address at which a function or data starts.
struct Start<'a> {
    address: u64,
    name: Option<&'a [u8]>,
    declared_size: u64,
    is_data: bool,
}

impl<'a> Start<'a> {
    fn named(address: u64, name: &'a [u8], declared_size: u64) -> Self {
        Self {
            name: Some(name),
            declared_size,
            ..Self::code(address)
        }
    }

    fn code(address: u64) -> Self {
        Self {
            address,
            name: None,
            declared_size: 0,
            is_data: false,
        }
    }

    fn data(address: u64) -> Self {
        Self {
            is_data: true,
            ..Self::code(address)
        }
    }
}

impl<'a> Function<'a> {
    /// It is empty until [`Functions::tiling`] gives it an end.
    fn new(start: &Start<'a>) -> Self {
        Self {
            range: start.address..start.address,
            name: start.name,
            declared_size: start.declared_size,
            is_data: start.is_data,
            has_only_local_branches: false,
            writes_banks: false,
            written_sgprs: OnceLock::new(),
        }
    }

    /// Whether its symbol shows that an address in its range is code. A symbol of size 0 covers the
    /// whole range.
    pub(super) fn covers(&self, address: u64) -> bool {
        self.name.is_some() && (self.declared_size == 0 || self.declares(address))
    }

    /// Whether an address in its range lies within its symbol's size.
    pub(super) fn declares(&self, address: u64) -> bool {
        address < self.range.start + self.declared_size
    }

    /// The scalar registers that it may write, as bits by selector. There may be too many.
    pub fn written_sgprs(&self, code: &Code) -> u128 {
        *self
            .written_sgprs
            .get_or_init(|| code.written_sgprs(self.range.clone()))
    }

    /// Its bytes, without the padding behind it.
    pub fn extent(&self, code: &Code) -> Range<u64> {
        let Range { start, end } = self.range;
        if self.declared_size > 0 {
            return start..start + self.declared_size;
        }
        let is_padding = |&at: &u64| code.starts.has(at) && is_fill(code.word(at));
        let words = (0..(end - start) / 4).rev().map(|index| start + 4 * index);
        start..words.take_while(is_padding).last().unwrap_or(end)
    }
}

/// The functions and data that the code sections consist of. It dereferences to their list, by
/// address.
pub struct Functions<'a> {
    list: Vec<Function<'a>>,
    index: AddressIndex,
    /// The ranges of data among them, sorted.
    pub data: Vec<Range<u64>>,
}

impl<'a> Deref for Functions<'a> {
    type Target = [Function<'a>];

    fn deref(&self) -> &Self::Target {
        &self.list
    }
}

impl DerefMut for Functions<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.list
    }
}

impl<'a> Functions<'a> {
    /// The functions and data that symbols and descriptors show, with `more_data`.
    pub(super) fn named(object: &'a Object, text: &Text, more_data: &[Range<u64>]) -> Self {
        let mut starts = Vec::new();
        let mut data = more_data.to_vec();
        let whole_dwords = |start: u64, size| start / 4 * 4..u64::next_multiple_of(start + size, 4);
        for symbol in object.symbols() {
            let section = text.at(symbol.address);
            let Some(code) = section.filter(|code| Some(code.section) == symbol.section) else {
                continue;
            };
            let size = symbol.raw.st_size.min(code.addresses.end - symbol.address);
            if symbol.is_function() && symbol.address.is_multiple_of(4) {
                starts.push(Start::named(symbol.address, symbol.name, size));
            } else if symbol.is_data() && size > 0 {
                data.push(whole_dwords(symbol.address, size));
            }
        }
        for kernel in &object.kernels {
            starts.push(Start::named(kernel.entry, kernel.name, 0));
            // A descriptor among the code is data, whatever its symbol says.
            if text.at(kernel.address).is_some() {
                data.push(whole_dwords(kernel.address, Descriptor::SIZE as u64));
            }
        }
        data.sort_by_key(|range| range.start);
        let mut data_end = 0;
        for (index, range) in data.iter().enumerate() {
            // Data that overlaps earlier data continues it, or padding could come between the two.
            if range.start >= data_end {
                starts.push(Start::data(range.start));
            }
            data_end = data_end.max(range.end);
            let is_last = data.get(index + 1).is_none_or(|next| next.start > data_end);
            if is_last && text.at(data_end).is_some() {
                starts.push(Start::code(data_end));
            }
        }
        starts.extend(
            text.sections
                .iter()
                .map(|code| Start::code(code.addresses.start)),
        );
        // Of the starts at one address, the first gives the name and the kind.
        let mut order: Vec<(u64, usize)> = starts.iter().map(|s| s.address).zip(0..).collect();
        order.sort();
        let list = order.chunk_by(|a, b| a.0 == b.0).map(|aliases| {
            let sizes = aliases.iter().map(|alias| starts[alias.1].declared_size);
            Function {
                declared_size: sizes.max().unwrap_or(0),
                ..Function::new(&starts[aliases[0].1])
            }
        });
        Self::tiling(list.collect(), text)
    }

    /// Lets each function of a sorted list end where the next starts, or where its section ends.
    fn tiling(mut list: Vec<Function<'a>>, text: &Text) -> Self {
        let mut next = u64::MAX;
        for function in list.iter_mut().rev() {
            let end = next.min(text.of(function.range.start).addresses.end);
            function.has_only_local_branches &= function.range.end == end;
            function.range.end = end;
            next = function.range.start;
        }
        let data = list.iter().filter(|function| function.is_data);
        let data = data.map(|data| data.range.clone()).collect();
        let index = AddressIndex::new(&list, |function| function.range.start);
        Self { list, index, data }
    }

    /// Adds the functions that have no symbol: code that is called, is pointed to or follows
    /// padding.
    pub(super) fn with_unnamed(
        self,
        text: &Text,
        scan: &ScanResults,
        entries: &EntryPoints,
    ) -> Self {
        let padded = scan.gaps.iter().filter(|gap| !gap.is_empty());
        let padded = padded.map(|gap| gap.end).filter(|&end| text.is_start(end));
        let entered = [&entries.callable, &entries.pointed, &entries.behind_thunks];
        let starts = entered.into_iter().flatten().copied().chain(padded);
        let starts = starts.filter(|&start| {
            let function = self.at(start);
            start > function.range.start
                && !function.declares(start)
                && !text.of(start).is_fallen_into(start)
        });
        let mut starts: Vec<u64> = starts.collect();
        if starts.is_empty() {
            return self;
        }
        starts.sort();
        starts.dedup();
        let mut list = self.list;
        list.extend(starts.into_iter().map(|at| Function::new(&Start::code(at))));
        list.sort_by_key(|function| function.range.start);
        Self::tiling(list, text)
    }

    /// The position of the function that holds a code address.
    #[inline]
    pub fn position(&self, address: u64) -> usize {
        let start = |function: &Function| function.range.start;
        self.index.count_below(&self.list, address + 1, start) - 1
    }

    /// The function that holds a code address.
    #[inline]
    pub fn at(&self, address: u64) -> &Function<'a> {
        &self[self.position(address)]
    }

    /// Whether a function with a name starts at a code address.
    pub fn is_named(&self, address: u64) -> bool {
        let function = self.at(address);
        function.name.is_some() && function.range.start == address
    }

    /// Whether an instruction may be the first of a function, which need not have a symbol.
    pub(super) fn may_start_at(&self, text: &Text, address: u64) -> bool {
        let (function, code) = (self.at(address), text.of(address));
        // A function may end with a trap, or with a call that never returns, and then padding.
        let follows_an_end = || {
            !code.is_fallen_into(address)
                || code.before(address).is_some_and(|(_, last)| {
                    is_fill(last.words()[0]) || matches!(last.op(), op::S_TRAP | op::S_SWAP_PC_I64)
                })
        };
        self.is_named(address)
            || (!function.declares(address) && !is_fill(code.word(address)) && follows_an_end())
    }

    /// Whether a pointer to an instruction may be a function pointer. Where no symbol covers the
    /// code, any may be: the function in front can end with a fall-through that is never taken.
    pub fn may_be_entered_at(&self, text: &Text, address: u64) -> bool {
        self.may_start_at(text, address)
            || (!self.at(address).covers(address) && !is_fill(text.of(address).word(address)))
    }

    /// Masks off a tag in the low bits of a pointer, if that gives a function's entry. Otherwise it
    /// returns the pointer as it is.
    pub(super) fn untagged(&self, text: &Text, section: &Section, pointer: u64) -> u64 {
        let alignments = (2..=section.header.sh_addralign.max(4).ilog2()).map(|bits| 1 << bits);
        let mut entries = alignments.map(|alignment| pointer / alignment * alignment);
        let entry = entries.find(|&at| text.is_start(at) && self.may_start_at(text, at));
        entry.unwrap_or(pointer)
    }

    /// Whether there is anything but code between two code addresses.
    pub fn has_data_between(&self, text: &Text, one: u64, other: u64) -> bool {
        let before = |address| self.data.partition_point(|data| data.start < address);
        before(one) != before(other) || !text.of(one).addresses.contains(&other)
    }
}
