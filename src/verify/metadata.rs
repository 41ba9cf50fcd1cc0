//! Checks that the result names the right processor. The notes may change only in that name, in
//! revision tags, and in register counts, which may only rise.

use goblin::elf::section_header::SHT_NOTE;

use super::{Check, Requirements, Versions, common_prefix, ensure};

const NT_AMDGPU_METADATA: u32 = 32;
const EF_AMDGPU_MACH_AMDGCN_GFX1250_STRICT: u8 = 0xeb;
/// The longest MessagePack number. A replaced string differs sooner: the revision in its first two
/// letters, and the target in its length.
const LONGEST_VALUE: usize = 9;

struct RawNote<'a> {
    kind: u32,
    owner: &'a [u8],
    payload: &'a [u8],
}

fn notes(mut bytes: &[u8]) -> impl Iterator<Item = RawNote<'_>> {
    std::iter::from_fn(move || {
        let header = bytes.split_off(..12)?.as_chunks::<4>().0;
        let [owner, payload, kind] = [0, 1, 2].map(|index| u32::from_le_bytes(header[index]));
        let mut take = |size: u32| {
            let padded = (size as usize).next_multiple_of(4).min(bytes.len());
            bytes.split_off(..padded)?.get(..size as usize)
        };
        Some(RawNote {
            kind,
            owner: take(owner)?,
            payload: take(payload)?,
        })
    })
}

fn take_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rmp::decode::read_str_len(bytes).ok()?;
    bytes.split_off(..length as usize)
}

/// Whether a target ID names `gfx1250-strict` wherever it names a processor.
fn is_strict(id: &[u8]) -> bool {
    let id = String::from_utf8_lossy(id);
    let name = id.split([':', '+']).next().unwrap_or_default();
    name.ends_with("-gfx1250-strict")
        || (name.starts_with("amdgpu12.50s-") && !name.contains("gfx"))
}

/// Whether `new` is the target ID `old`, spelled for `gfx1250-strict`.
fn is_relabelled(old: &[u8], new: &[u8]) -> bool {
    let restored = String::from_utf8_lossy(new)
        .replacen("gfx1250-strict", "gfx1250", 1)
        .replacen("amdgpu12.50s-", "amdgpu12.50-", 1);
    restored.as_bytes() == old && !new.starts_with(b"amdgpu12.50-")
}

/// Skips the old and the new value of `key`, if the change between them is allowed.
fn skip_values<'a>(
    key: &[u8],
    old: &mut &'a [u8],
    new: &mut &'a [u8],
    required: Requirements,
) -> Option<()> {
    if key.ends_with(b"\xb1.gfx1250_revision") {
        take_text(old)?;
        return (take_text(new)? == b"A0").then_some(());
    }
    if key.ends_with(b"amdhsa.target") {
        return (required.relabel && is_relabelled(take_text(old)?, take_text(new)?)).then_some(());
    }
    let is_count = key.ends_with(b"\xab.sgpr_count") || key.ends_with(b"\xab.vgpr_count");
    let [before, after] = [old, new].map(|bytes| rmp::decode::read_int::<u64, _>(bytes).ok());
    (is_count && before? < after?).then_some(())
}

fn differ_only_in_allowed_values<'a>(
    mut old: &'a [u8],
    mut new: &'a [u8],
    required: Requirements,
) -> bool {
    while old != new {
        let same = common_prefix(old, new);
        let starts = (same.saturating_sub(LONGEST_VALUE)..=same).rev();
        let rests = starts.into_iter().find_map(|start| {
            let (mut old_rest, mut new_rest) = (&old[start..], &new[start..]);
            skip_values(&old[..start], &mut old_rest, &mut new_rest, required)?;
            Some((old_rest, new_rest))
        });
        match rests {
            Some(rests) => (old, new) = rests,
            None => return false,
        }
    }
    true
}

fn check_processor(versions: &Versions, required: Requirements) -> Check {
    let [old, new] = [&versions.old_file, &versions.new_file].map(|file| file.header.e_flags as u8);
    let expected = match required.relabel {
        true => EF_AMDGPU_MACH_AMDGCN_GFX1250_STRICT,
        false => old,
    };
    ensure!(
        new == expected,
        "the file's identity is machine {new:#x}, and should be {expected:#x}"
    );
    let mut targets = versions.new.object.metadata.targets.iter();
    ensure!(
        !required.relabel || targets.all(|target| target.value.is_some_and(is_strict)),
        "amdhsa.target does not name gfx1250-strict"
    );
    Ok(())
}

pub fn check(versions: &Versions, required: Requirements) -> Check {
    check_processor(versions, required)?;
    let sections = versions.old_file.sections.iter().enumerate();
    for (index, _) in sections.filter(|(_, section)| section.sh_type == SHT_NOTE) {
        let (old, new) = (versions.old_file.data(index), versions.new_file.data(index));
        let corresponds = |(old, new): (RawNote, RawNote)| {
            (old.kind, old.owner) == (new.kind, new.owner)
                && match old.kind {
                    NT_AMDGPU_METADATA => {
                        differ_only_in_allowed_values(old.payload, new.payload, required)
                    }
                    _ => old.payload == new.payload,
                }
        };
        ensure!(
            old == new
                || (notes(old).count() == notes(new).count()
                    && notes(old).zip(notes(new)).all(corresponds)),
            "{} changed in more than register counts, revision tags and the target's name",
            versions.old_file.name(index)
        );
    }
    let mut kernels = versions.new.object.metadata.kernels.iter();
    ensure!(
        !required.retag || !kernels.any(|kernel| kernel.needs_retag()),
        "a kernel is still tagged for B0"
    );
    Ok(())
}
