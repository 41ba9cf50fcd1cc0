//! Compares the two versions of one section.
//!
//! A walk parses the old bytes. When it takes a field through this type, it gets the old and the
//! new value, and must check them itself. All bytes that no walk takes must be equal.

use std::ops::Range;
use std::sync::LazyLock;

use super::Number;
use super::addresses::AddressChecker;
use super::read::{Read, ReadContribution};
use super::relocations::{self, Link};
use super::sections::SectionVersions;
use crate::verify::{Check, common_prefix, ensure};

pub struct Comparison<'a> {
    pub versions: &'a SectionVersions<'a>,
    pub addresses: &'a AddressChecker<'a>,
    /// The old bytes, with the new value in each field that was taken or is relocated against code.
    expected: Vec<u8>,
    /// The fields that changed their size, in ascending order, as their old and new offsets.
    resized: Vec<(Range<u64>, Range<u64>)>,
}

impl<'a> Comparison<'a> {
    fn new(versions: &'a SectionVersions<'a>, addresses: &'a AddressChecker<'a>) -> Self {
        let mut section = Self {
            versions,
            addresses,
            expected: versions.old.data.to_vec(),
            resized: Vec::new(),
        };
        for link in &versions.old.links {
            if link.is_to_code && link.is_stored_in(&versions.old.data) {
                let target = section.target_for(link);
                link.store(&mut section.expected, target);
            }
        }
        section
    }

    /// Runs a check, and names the section in the message if it fails.
    pub fn walk<T>(&mut self, check: impl FnOnce(&mut Self) -> Check<T>) -> Check<T> {
        check(self).map_err(|flaw| format!("{}: {flaw}", self.versions.name))
    }

    /// The old bytes. Every slice that the other methods take is a part of these.
    pub fn input(&self) -> &'a [u8] {
        &self.versions.old.data
    }

    pub fn input_at(&self, offset: u64) -> Check<&'a [u8]> {
        let mut input = self.input();
        input.take_bytes(offset).map(|_| input)
    }

    pub fn offset_of(&self, part: &[u8]) -> u64 {
        (part.as_ptr().addr() - self.input().as_ptr().addr()) as u64
    }

    /// The new offset of an old one, given the fields taken so far.
    pub fn moved(&self, offset: u64) -> u64 {
        // Walks ask for offsets behind all that they have taken.
        let passed = match self.resized.last() {
            Some((old, _)) if old.end <= offset => self.resized.len(),
            _ => self.resized.partition_point(|(old, _)| old.end <= offset),
        };
        match self.resized[..passed].last() {
            Some((old, new)) if offset <= self.expected.len() as u64 => {
                new.end + (offset - old.end)
            }
            _ => offset,
        }
    }

    /// Whether a new offset lies in bytes that stand for no old ones.
    pub fn is_inserted(&self, offset: u64) -> bool {
        let position = self.resized.partition_point(|(_, new)| new.end <= offset);
        self.resized
            .get(position)
            .is_some_and(|(old, new)| old.is_empty() && new.start <= offset)
    }

    pub fn output_at(&self, offset: u64) -> Check<&'a [u8]> {
        let mut output: &[u8] = &self.versions.new.data;
        output.take_bytes(offset).map(|_| output)
    }

    /// The new bytes from the place that corresponds to the start of `part`.
    pub fn output_for(&self, part: &[u8]) -> Check<&'a [u8]> {
        self.output_at(self.moved(self.offset_of(part)))
    }

    /// Lets `new` stand for `old`, which must lie behind all fields that changed their size.
    pub fn accept(&mut self, old: &[u8], new: &[u8]) -> Check {
        let start = self.offset_of(old);
        if old.len() == new.len() {
            self.expected[start as usize..][..old.len()].copy_from_slice(new);
            return Ok(());
        }
        let is_in_order = self.resized.last().is_none_or(|last| last.0.end <= start);
        ensure!(is_in_order, "the field at {start:#x} changed its size");
        let new_start = self.moved(start);
        let [old, new] =
            [(start, old), (new_start, new)].map(|(at, bytes)| at..at + bytes.len() as u64);
        self.resized.push((old, new));
        Ok(())
    }

    pub fn has_resized_fields(&self) -> bool {
        !self.resized.is_empty()
    }

    /// Takes a field of `size` bytes.
    pub fn fixed(&mut self, input: &mut &'a [u8], size: usize) -> Check<Number> {
        let mut old = input.take_bytes(size as u64)?;
        let mut new = self.output_for(old)?.take_bytes(size as u64)?;
        self.accept(old, new)?;
        Ok(Number {
            old: old.fixed(size)?,
            new: new.fixed(size)?,
        })
    }

    /// Takes a LEB128 field, which may change its size.
    pub fn leb(&mut self, input: &mut &'a [u8]) -> Check<Number> {
        let mut old = input.leb_bytes()?;
        let mut new = self.output_for(old)?.leb_bytes()?;
        self.accept(old, new)?;
        Ok(Number {
            old: old.leb()?,
            new: new.leb()?,
        })
    }

    /// Checks an offset into this section, once its fields are taken.
    pub fn check_offset(&self, offset: Number) -> Check {
        ensure!(
            offset.new == self.moved(offset.old),
            "an offset no longer leads to what was at {:#x} in {}",
            offset.old,
            self.versions.name
        );
        Ok(())
    }

    /// Takes the length field of a contribution, and returns the end that it declares.
    pub fn end_of(&mut self, contribution: &ReadContribution<'a>) -> Check<Number> {
        let ReadContribution {
            mut length, body, ..
        } = *contribution;
        let old = self.offset_of(body);
        let new = self.moved(self.offset_of(length)) + length.len() as u64;
        let size = length.len();
        Ok(self.fixed(&mut length, size)?.plus(Number { old, new }))
    }

    /// Takes the bytes by which a contribution is longer than its fields, in place of its `tail`.
    pub fn new_tail(
        &mut self,
        contribution: &ReadContribution<'a>,
        tail: &[u8],
    ) -> Check<&'a [u8]> {
        let end = self.end_of(contribution)?;
        let size = end.new.wrapping_sub(self.moved(self.offset_of(tail)));
        let new = self.output_for(tail)?.take_bytes(size)?;
        self.accept(tail, new).map(|()| new)
    }

    /// The relocation of each version's field at these offsets.
    pub fn links_at(&self, offset: Number) -> [Option<&'a Link>; 2] {
        let SectionVersions { old, new, .. } = self.versions;
        [(old, offset.old), (new, offset.new)].map(|(version, offset)| {
            let position = version
                .links
                .binary_search_by_key(&offset, |link| link.offset);
            position.ok().map(|position| &version.links[position])
        })
    }

    /// Whether the old field at an offset holds a code address, if relocations can tell.
    pub fn names_code(&self, old: u64) -> Option<bool> {
        let [link, _] = self.links_at(Number { old, new: 0 });
        (!self.versions.old.links.is_empty())
            .then(|| link.is_some_and(|link| link.is_to_code && link.is_stored_in(self.input())))
    }

    /// The new target of an old relocation, unless a walk gives its field another meaning.
    pub fn target_for(&self, link: &Link) -> u64 {
        match link.is_to_code {
            true => self.addresses.pointee_of(link.target),
            false => link.target,
        }
    }

    /// Checks the bytes that were not taken, and the relocations.
    pub fn finish(mut self) -> Check {
        self.walk(|section| {
            section
                .check_rest()
                .and_then(|()| relocations::check(section))
        })
    }

    fn check_rest(&self) -> Check {
        let (expected, output) = (&self.expected, &self.versions.new.data);
        let ends = [expected.len(), output.len()].map(|end| end as u64..end as u64);
        let mut from = Number::default();
        for (old, new) in self.resized.iter().cloned().chain([ends.into()]) {
            let before = &expected[from.old as usize..old.start as usize];
            let after = &output[from.new as usize..new.start as usize];
            ensure!(
                before == after,
                "the byte at {:#x} changed, and is no address or offset that had to change",
                from.old as usize + common_prefix(before, after)
            );
            (from.old, from.new) = (old.end, new.end);
        }
        Ok(())
    }
}

/// The sections that no walk has taken yet.
pub struct Comparisons<'a> {
    rest: Vec<&'a SectionVersions<'a>>,
    addresses: &'a AddressChecker<'a>,
}

impl<'a> Comparisons<'a> {
    pub fn new(versions: &'a [SectionVersions<'a>], addresses: &'a AddressChecker<'a>) -> Self {
        let rest = versions.iter().collect();
        Self { rest, addresses }
    }

    pub fn all(&mut self, name: &str) -> Vec<Comparison<'a>> {
        let found = self
            .rest
            .extract_if(.., |versions| versions.plain_name == name.as_bytes());
        found
            .map(|versions| Comparison::new(versions, self.addresses))
            .collect()
    }

    /// The first section with a name. One that the object lacks reads as empty.
    pub fn one(&mut self, name: &str) -> Comparison<'a> {
        static ABSENT: LazyLock<SectionVersions> = LazyLock::new(SectionVersions::default);
        let position = self
            .rest
            .iter()
            .position(|versions| versions.plain_name == name.as_bytes());
        let versions = position.map_or(&*ABSENT, |position| self.rest.remove(position));
        Comparison::new(versions, self.addresses)
    }

    /// Requires the remaining sections to be unchanged, except for their relocations against code.
    pub fn finish(self) -> Check {
        let mut rest = self.rest.into_iter();
        rest.try_for_each(|versions| Comparison::new(versions, self.addresses).finish())
    }
}
