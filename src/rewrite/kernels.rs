//! Keeps each kernel's descriptor and metadata in step with its code.

use crate::elf::{Descriptor, Image, MetadataEdits, Object};
use crate::layout::{Layout, LayoutInput, Old, STUB_SIZE};
use crate::program::Needs;
use crate::rules::entry::{FORM_D, address_pair};

/// A kernel after the rewrite.
pub struct KernelUpdate {
    pub descriptor: Descriptor,
    pub sgpr_count: Option<u64>,
}

/// Returns the updates beside the object's kernels, and adds the new counts to `metadata`.
pub fn update(
    input: LayoutInput,
    layout: &Layout,
    metadata: &mut MetadataEdits,
) -> Vec<KernelUpdate> {
    let object = input.program.object;
    let of_thunks = layout.thunks.list.iter().filter_map(|thunk| {
        let needs = Needs::for_sgprs(thunk.pair? + 2);
        Some((input.program.unit_at(thunk.address.0), needs))
    });
    let needs = input.program.charge(input.plan.needs().chain(of_thunks));
    let kernels = input
        .entries
        .iter()
        .flat_map(|entry| entry.kernels.clone().map(move |k| (k, entry)));
    let updates = kernels.map(|(position, entry)| {
        let (kernel, mut needs) = (&object.kernels[position], needs[position]);
        let mut descriptor = kernel.descriptor;
        if entry.needs_pointer() && !descriptor.starts_with_pointer() {
            descriptor.enable_dispatch_pointer();
            needs.sgprs = needs.sgprs.max(descriptor.initial_sgprs());
        }
        if entry.missing == Some(FORM_D) {
            needs.sgprs = needs.sgprs.max(u32::from(address_pair(FORM_D)) + 2);
        }
        if let Some(stub) = &layout.stubs[position] {
            descriptor.limit_prefetch(STUB_SIZE);
            needs.sgprs = needs.sgprs.max(stub.sgpr_count);
        }
        descriptor.reserve_vgprs(needs.vgprs);
        // Where a relocation gives the entry, the stored offset is not used.
        if kernel.address.wrapping_add(descriptor.entry_offset()) == kernel.entry {
            let address = layout.address_of(Old(kernel.address));
            descriptor.set_entry_offset(layout.entry_of(position) - address);
        }
        let mut sgpr_count = None;
        for entry in &kernel.metadata {
            let raised = entry
                .sgpr_count
                .map(|count| metadata.raise(count, needs.sgprs));
            sgpr_count = sgpr_count.or(raised);
            if let Some(count) = entry.vgpr_count {
                metadata.raise(count, needs.vgprs);
            }
        }
        KernelUpdate {
            descriptor,
            sgpr_count,
        }
    });
    updates.collect()
}

pub fn write(object: &Object, layout: &Layout, updates: &[KernelUpdate], image: &mut Image) {
    for (kernel, update) in object.kernels.iter().zip(updates) {
        let (section, offset) = layout.home_of_data(kernel.section, Old(kernel.address));
        if let Some(stored) = image.field_mut(section, offset, Descriptor::SIZE) {
            stored.copy_from_slice(&update.descriptor.0);
        }
    }
}
