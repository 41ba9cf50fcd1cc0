//! What becomes of each image in a container that holds one program for several GPUs.
//!
//! The runtime picks an image by the name that the container gives it, and takes generic code only
//! if the GPU has none of its own.

use super::formats::Format;
use super::gpu::{Gpu, MAX_ID};
use super::out_of_reach::wrong_image;
use super::rewrite_member;
use super::scope::Scope;
use crate::error::{Result, printable, refused};
use crate::target::{Processor, split_features, strict_id};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// The target could run it, but has an image that suits it better.
    Passed,
    /// It is for another GPU.
    Foreign,
    /// The target loads it, so it is rewritten where it is.
    Loaded,
    /// The same, but its name is for other GPUs too, so it must not be relabelled.
    Shared,
    /// It stays as it is, and the target gets a rewritten copy under a new name.
    Copied,
}

/// The role of each image, by its GPU. Refuses SPIR-V that would be compiled for want of better.
pub(super) fn roles(gpus: &[Option<Gpu>], scope: &mut Scope) -> Result<Vec<Role>> {
    let request = scope.settings().request;
    let (source, target) = (request.processor(), request.target_processor());
    let has_own = gpus
        .iter()
        .flatten()
        .any(|gpu| gpu.is(source) || gpu.is(target));
    let role = |gpu: &Option<Gpu>| match gpu {
        Some(gpu) if scope.meets(gpu) => match has_own && !gpu.is_covered_by(source) {
            true => Role::Passed,
            false => Role::Loaded,
        },
        _ => Role::Foreign,
    };
    let roles: Vec<_> = gpus.iter().map(role).collect();
    if gpus.iter().flatten().any(Gpu::is_spirv) && !roles.contains(&Role::Loaded) {
        return Err(refused!(
            "the only code for {target} is SPIR-V (amdgcnspirv), which is compiled at run time"
        ));
    }
    Ok(roles)
}

/// For a request that retargets, has each image whose name says gfx1250 copied. It is passed over
/// instead if `serves` holds for the name of a strict image and its own.
pub(super) fn choose_copies(
    roles: &mut [Role],
    names: &[&[u8]],
    serves: fn(&[u8], &[u8]) -> bool,
    scope: &Scope,
) -> Result<()> {
    if !scope.settings().request.retargets() {
        return Ok(());
    }
    let is_strict = |name: &[u8]| Gpu::from_id(name).is(Processor::Gfx1250Strict);
    let images = names.iter().copied().zip(roles.iter().copied());
    let strict: Vec<_> = images.filter(|(name, _)| is_strict(name)).collect();
    for (role, name) in roles.iter_mut().zip(names) {
        if *role == Role::Loaded && strict_id(name).is_some() {
            *role = Role::Copied;
            for (strict, its_role) in strict.iter().filter(|strict| serves(strict.0, name)) {
                if *its_role != Role::Loaded {
                    return Err(refused!(
                        "the entry {} holds no code for that GPU, and would hide a new one: \
                         remove it",
                        printable(&strict[..strict.len().min(MAX_ID)])
                    ));
                }
                *role = Role::Passed;
            }
        }
    }
    let has_own = roles.contains(&Role::Copied) || strict.iter().any(|it| it.1 == Role::Loaded);
    for (role, name) in roles.iter_mut().zip(names) {
        if *role == Role::Loaded && !is_strict(name) && Gpu::from_id(name).is_amd() {
            *role = if has_own { Role::Passed } else { Role::Shared };
        }
    }
    Ok(())
}

/// Whether the target ID `strict` asks for no feature, such as `xnack+`, that `other` does not.
pub(super) fn needs_no_more(strict: &[u8], other: &[u8]) -> bool {
    let features = |id| <[u8]>::split(split_features(id).1, |&byte| byte == b':');
    features(strict).all(|feature| features(other).any(|known| known == feature))
}

/// The name under which the result for an image is stored.
pub(super) fn result_name(name: &[u8], role: Role) -> Vec<u8> {
    let strict = (role == Role::Copied).then(|| strict_id(name));
    strict.flatten().unwrap_or_else(|| name.to_vec())
}

/// Rewrites an image whose container names its GPU. What the image itself says comes first.
pub(super) fn rewrite_image(
    image: &[u8],
    role: Role,
    scope: &mut Scope,
) -> Result<Option<Vec<u8>>> {
    let is_code = || Gpu::of_object(image).is_some() || Format::of(image).is_container();
    match role {
        Role::Passed => Ok(None),
        Role::Loaded | Role::Shared | Role::Copied if !image.is_empty() && !is_code() => {
            Err(wrong_image(image))
        }
        Role::Shared if Gpu::of_object(image).is_some_and(|gpu| gpu.is(Processor::Gfx1250)) => {
            Err(refused!(
                "it is gfx1250 code under another GPU's name, where it cannot become \
                 gfx1250-strict: pack it as gfx1250"
            ))
        }
        Role::Copied => {
            scope.mark_as_copy();
            let new = rewrite_member(image, scope)?;
            Ok(Some(new.unwrap_or_else(|| image.to_vec())))
        }
        Role::Loaded | Role::Shared | Role::Foreign => rewrite_member(image, scope),
    }
}
