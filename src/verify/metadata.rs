//! Checks that the notes changed only in register counts, which rose, and in revision tags.

use goblin::elf::section_header::SHT_NOTE;

use super::{Check, Demand, Pair, common_prefix, ensure};

const NT_AMDGPU_METADATA: u32 = 32;
/// The longest MessagePack value that we replace.
const LONGEST_VALUE: usize = 9;

struct Note<'a> {
    kind: u32,
    owner: &'a [u8],
    payload: &'a [u8],
}

fn notes(mut bytes: &[u8]) -> impl Iterator<Item = Note<'_>> {
    std::iter::from_fn(move || {
        let header = bytes.split_off(..12)?.as_chunks::<4>().0;
        let [owner, payload, kind] = [0, 1, 2].map(|index| u32::from_le_bytes(header[index]));
        let mut take = |size: u32| {
            let padded = (size as usize).next_multiple_of(4).min(bytes.len());
            bytes.split_off(..padded)?.get(..size as usize)
        };
        Some(Note {
            kind,
            owner: take(owner)?,
            payload: take(payload)?,
        })
    })
}

/// Steps over the two values that follow `key`, if the second may stand for the first.
fn skip_values<'a>(key: &[u8], old: &mut &'a [u8], new: &mut &'a [u8]) -> Option<()> {
    if key.ends_with(b"\xb1.gfx1250_revision") {
        let length = rmp::decode::read_str_len(old).ok()?;
        old.split_off(..length as usize)?;
        return (new.split_off(..3)? == b"\xa2A0").then_some(());
    }
    let is_count = key.ends_with(b"\xab.sgpr_count") || key.ends_with(b"\xab.vgpr_count");
    let [before, after] = [old, new].map(|bytes| rmp::decode::read_int::<u64, _>(bytes).ok());
    (is_count && before? < after?).then_some(())
}

fn differ_only_in_allowed_values<'a>(mut old: &'a [u8], mut new: &'a [u8]) -> bool {
    while old != new {
        let same = common_prefix(old, new);
        let starts = (same.saturating_sub(LONGEST_VALUE)..=same).rev();
        let rests = starts.into_iter().find_map(|start| {
            let (mut old_rest, mut new_rest) = (&old[start..], &new[start..]);
            skip_values(&old[..start], &mut old_rest, &mut new_rest)?;
            Some((old_rest, new_rest))
        });
        match rests {
            Some(rests) => (old, new) = rests,
            None => return false,
        }
    }
    true
}

pub fn check(pair: &Pair, demand: Demand) -> Check {
    let sections = pair.old_file.sections.iter().enumerate();
    for (index, _) in sections.filter(|(_, section)| section.sh_type == SHT_NOTE) {
        let (old, new) = (pair.old_file.data(index), pair.new_file.data(index));
        let corresponds = |(old, new): (Note, Note)| {
            (old.kind, old.owner) == (new.kind, new.owner)
                && match old.kind {
                    NT_AMDGPU_METADATA => differ_only_in_allowed_values(old.payload, new.payload),
                    _ => old.payload == new.payload,
                }
        };
        ensure!(
            old == new
                || (notes(old).count() == notes(new).count()
                    && notes(old).zip(notes(new)).all(corresponds)),
            "{} changed in more than register counts and revision tags",
            pair.old_file.name(index)
        );
    }
    let mut kernels = pair.new.object.metadata.kernels.iter();
    ensure!(
        !demand.retag || !kernels.any(|kernel| kernel.needs_retag()),
        "a kernel is still tagged for B0"
    );
    Ok(())
}
