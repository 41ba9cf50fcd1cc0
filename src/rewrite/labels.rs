//! What an object says about the GPU that it is for: its ELF flags, the `amdhsa.target` of its
//! metadata, and the `.gfx1250_revision` of each kernel.

use super::task::Task;
use crate::elf::{Draft, MetadataEdits, Object};
use crate::error::{Result, printable, refused};
use crate::target::{Processor, split_features, strict_id};

/// Tags each kernel that has a revision as `A0`, and returns how many of them that changes.
pub fn retag(object: &Object, task: &Task, metadata: &mut MetadataEdits) -> Result<u64> {
    let kernels = object.metadata.kernels.iter();
    let mut count = 0;
    for kernel in kernels.filter(|kernel| task.retags && kernel.needs_retag()) {
        let Some(revision) = kernel.revision.filter(|text| text.value.is_some()) else {
            let name = printable(kernel.name);
            let error = refused!("kernel {name}: its .gfx1250_revision is not a string");
            return Err(error.at(name, None));
        };
        metadata.replace(revision, b"A0");
        count += 1;
    }
    Ok(count)
}

/// Makes a gfx1250 object name `gfx1250-strict`, if the task says so.
pub fn relabel(task: &Task, draft: &mut Draft, metadata: &mut MetadataEdits) -> Result<()> {
    if !task.relabels {
        return Ok(());
    }
    draft.flags = Processor::Gfx1250Strict.in_elf_flags(draft.flags);
    for &target in &draft.object.metadata.targets {
        let old = target.value.unwrap_or_default();
        match strict_id(old) {
            Some(new) => metadata.replace(target, &new),
            None if split_features(old).0.ends_with(b"-gfx1250-strict") => {}
            None => {
                return Err(refused!(
                    "its header says gfx1250, but its amdhsa.target is '{}', so it cannot be \
                     relabelled",
                    printable(&old[..old.len().min(128)])
                ));
            }
        }
    }
    Ok(())
}
