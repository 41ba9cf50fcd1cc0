//! Kernels: each `<name>.kd` symbol with its descriptor, entry and metadata.

// Mangled names run to kilobytes, which the standard hash takes long over.
use foldhash::{HashMap, HashMapExt};

use super::{Descriptor, KernelMetadata, Object, Symbol};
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
        (self.metadata.first()).is_some_and(|entry| matches!(entry.cluster_size, Some(0 | 1)))
    }
}

impl<'a> Object<'a> {
    pub(super) fn find_kernels(&self) -> Result<Vec<Kernel<'a>>> {
        // In a relocatable object only a relocation says where the entry is.
        let relocated: HashMap<u64, Option<u64>> = (self.relocations())
            .filter(|(table, _)| {
                let section = table.applies_to.map(|index| &self.sections[index]);
                self.is_relocatable() && section.is_some_and(|section| section.is_allocated())
            })
            .map(|(table, entry)| (self.place_of(table, entry), self.target_of(table, entry)))
            .collect();
        let mut kernels = Vec::with_capacity(self.metadata.kernels.len());
        let mut by_address = HashMap::new();
        let mut by_name = HashMap::with_capacity(self.metadata.kernels.len());
        for symbol in self.symbols().filter(|symbol| !symbol.is_undefined()) {
            let Some(name) = symbol.name.strip_suffix(b".kd") else {
                continue;
            };
            let index = *by_address.entry(symbol.address).or_insert(kernels.len());
            if index == kernels.len() {
                kernels.push(self.read_kernel(name, symbol, &relocated)?);
            } else if kernels[index].name == name {
                continue;
            }
            by_name.entry(name).or_insert(index);
        }
        for entry in &self.metadata.kernels {
            let by_symbol = (entry.symbol.strip_suffix(b".kd")).and_then(|name| by_name.get(name));
            if let Some(&index) = by_symbol.or_else(|| by_name.get(entry.name)) {
                kernels[index].metadata.push(entry.clone());
            }
        }
        kernels.sort_by_cached_key(|kernel| kernel.address);
        let overlap =
            |pair: &&[Kernel]| pair[1].address - pair[0].address < Descriptor::SIZE as u64;
        if let Some(pair) = kernels.windows(2).find(overlap) {
            let [first, second] = [0, 1].map(|i| printable(pair[i].name));
            return Err(invalid!("the descriptors of {first} and {second} overlap"));
        }
        kernels.sort_by_cached_key(|kernel| kernel.entry);
        Ok(kernels)
    }

    fn read_kernel(
        &self,
        name: &'a [u8],
        symbol: &Symbol,
        relocated: &HashMap<u64, Option<u64>>,
    ) -> Result<Kernel<'a>> {
        let damaged = |what| invalid!("kernel {}: {what}", printable(name));
        let address = symbol.address;
        let (section, descriptor) = (self.section_at(address))
            .filter(|&index| {
                Some(index) == symbol.section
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
            entry: (entry.filter(is_code))
                .ok_or_else(|| damaged("its entry is not in an executable section"))?,
            metadata: Vec::with_capacity(1),
        })
    }
}
