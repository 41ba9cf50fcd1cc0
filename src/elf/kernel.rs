//! Kernels: each `<name>.kd` symbol with its descriptor, entry and metadata.

use std::cell::LazyCell;

use foldhash::HashMap;

use super::{Descriptor, KernelMetadata, Metadata, Object, Symbol};
use crate::error::{Result, invalid, printable};

pub struct Kernel<'a> {
    /// The descriptor's symbol, without `.kd`.
    pub name: &'a [u8],
    /// The section that holds the descriptor.
    pub section: usize,
    /// The descriptor's address.
    pub address: u64,
    pub descriptor: Descriptor,
    /// Where its waves start: a multiple of 4 inside a code section.
    pub entry: u64,
    /// Its entries in `amdhsa.kernels`: one, unless it has none or has aliases.
    pub metadata: Vec<KernelMetadata<'a>>,
}

impl Kernel<'_> {
    pub fn sgpr_count(&self) -> Option<u64> {
        Some(self.metadata.first()?.sgpr_count?.value)
    }

    /// The most VGPRs that it may be given. Growth needs metadata that says what must still fit.
    pub fn vgpr_limit(&self) -> u32 {
        let limits = self.metadata.iter().map(|entry| {
            entry.vgpr_count.and(entry.wavefront_size)?;
            Some(self.descriptor.vgpr_limit(entry.max_flat_workgroup_size?))
        });
        limits.min().flatten().unwrap_or(self.descriptor.vgprs())
    }

    /// Whether its metadata promises that it never runs in a cluster of several workgroups.
    pub fn is_never_clustered(&self) -> bool {
        self.metadata
            .first()
            .is_some_and(|entry| matches!(entry.cluster_size, Some(0 | 1)))
    }
}

/// The kernels by the addresses of their descriptors, as yet without metadata.
pub(super) struct Found<'a> {
    kernels: Vec<Kernel<'a>>,
    /// The name of each descriptor symbol, with its kernel's position.
    names: Vec<(&'a [u8], usize)>,
}

impl<'a> Found<'a> {
    /// The finished kernels, by entry.
    pub(super) fn with_metadata(self, metadata: &Metadata<'a>) -> Vec<Kernel<'a>> {
        let Self { mut kernels, names } = self;
        // Names run to kilobytes, and a linker keeps descriptors in the order of the metadata. So
        // they are hashed only if that guess fails.
        let by_name = LazyCell::new(|| names.into_iter().rev().collect::<HashMap<_, _>>());
        let find = |name: &[u8]| by_name.get(name).copied();
        for (position, entry) in metadata.kernels.iter().enumerate() {
            let index = match (entry.symbol.strip_suffix(b".kd"), kernels.get(position)) {
                (Some(name), Some(guess)) if guess.name == name => Some(position),
                (name, _) => name.and_then(find).or_else(|| find(entry.name)),
            };
            if let Some(index) = index {
                kernels[index].metadata.push(entry.clone());
            }
        }
        kernels.sort_by_key(|kernel| kernel.entry);
        kernels
    }
}

impl<'a> Object<'a> {
    pub(super) fn find_kernels(&self) -> Result<Found<'a>> {
        // In a relocatable object only a relocation says where the entry is.
        let relocated: HashMap<u64, Option<u64>> = self
            .relocations()
            .filter(|(table, _)| {
                let section = table.applies_to.map(|index| &self.sections[index]);
                self.is_relocatable() && section.is_some_and(|section| section.is_allocated())
            })
            .map(|(table, entry)| (self.place_of(table, entry), self.target_of(table, entry)))
            .collect();
        let descriptors = self.symbols().filter_map(|symbol| {
            let name = symbol.name.strip_suffix(b".kd")?;
            (!symbol.is_undefined()).then_some((name, symbol))
        });
        let mut descriptors: Vec<_> = descriptors.collect();
        descriptors.sort_by_cached_key(|(_, symbol)| symbol.address);
        let (mut kernels, mut names) = (Vec::new(), Vec::with_capacity(descriptors.len()));
        for aliases in descriptors.chunk_by(|a, b| a.1.address == b.1.address) {
            names.extend(aliases.iter().map(|alias| (alias.0, kernels.len())));
            kernels.push(self.read_kernel(aliases, &relocated)?);
        }
        let overlap =
            |pair: &&[Kernel]| pair[1].address - pair[0].address < Descriptor::SIZE as u64;
        if let Some(pair) = kernels.windows(2).find(overlap) {
            let [first, second] = [0, 1].map(|i| printable(pair[i].name));
            return Err(invalid!("the descriptors of {first} and {second} overlap"));
        }
        let starts_in_descriptor = |kernel: &&Kernel| {
            let before = kernels.partition_point(|other| other.address <= kernel.entry);
            kernels[..before]
                .last()
                .is_some_and(|other| kernel.entry - other.address < Descriptor::SIZE as u64)
        };
        if let Some(kernel) = kernels.iter().find(starts_in_descriptor) {
            let name = printable(kernel.name);
            return Err(invalid!(
                "kernel {name}: its entry lies inside a descriptor"
            ));
        }
        Ok(Found { kernels, names })
    }

    /// `aliases` are the symbols of one descriptor, each with its kernel's name.
    fn read_kernel(
        &self,
        aliases: &[(&'a [u8], &Symbol)],
        relocated: &HashMap<u64, Option<u64>>,
    ) -> Result<Kernel<'a>> {
        let (name, address) = (aliases[0].0, aliases[0].1.address);
        let damaged = |what| invalid!("kernel {}: {what}", printable(name));
        let (section, descriptor) = self
            .section_at(address)
            .filter(|&index| {
                aliases.iter().all(|alias| alias.1.section == Some(index))
                    && self.sections[index].header.sh_type == object::elf::SHT_PROGBITS
            })
            .and_then(|index| {
                let section = &self.sections[index];
                let bytes = section.data.get((address - section.address) as usize..)?;
                Some((index, Descriptor::read(bytes)?))
            })
            .ok_or_else(|| damaged("its descriptor lies outside its section"))?;
        let entry = match relocated.get(&(address + Descriptor::ENTRY_FIELD)) {
            Some(target) => target.map(|target| target.wrapping_sub(Descriptor::ENTRY_FIELD)),
            None => Some(address.wrapping_add(descriptor.entry_offset())),
        };
        let is_code = |&entry: &u64| {
            let section = self.section_at(entry).map(|index| &self.sections[index]);
            entry.is_multiple_of(4)
                && section.is_some_and(|s| s.is_code() && entry + 4 <= s.addresses().end)
        };
        Ok(Kernel {
            name,
            section,
            address,
            descriptor,
            entry: entry
                .filter(is_code)
                .ok_or_else(|| damaged("its entry is not in an executable section"))?,
            metadata: Vec::with_capacity(1),
        })
    }
}
