//! An AKS2 archive, in which AOTriton ships the variants of a kernel.
//!
//! After `AKS2` come three u32 (the expanded size, the number of images, the directory's size) and
//! one xz stream of the directory and the images. A directory record is five u32 (LDS bytes, threads,
//! the image's offset behind the directory, its size, the name's size) and the name. An empty image
//! marks a kernel that did not compile.

use std::ops::Range;

use super::bytes::{any_overlap, integer, put, span};
use super::scope::{Part, Scope};
use super::{confirm, rewrite_member, unreadable};
use crate::codec::Codec;
use crate::error::{Error, Result, invalid, refused};
use crate::splice::{Splices, make_room};

pub(super) const MAGIC: &[u8] = b"AKS2";
const HEADER_SIZE: usize = 16;
const RECORD_SIZE: usize = 20;

struct Aks2 {
    /// The directory and the images.
    plain: Vec<u8>,
    directory_size: usize,
    images: Vec<Aks2Image>,
}

struct Aks2Image {
    record: usize,
    name: Range<usize>,
    bytes: Range<usize>,
}

fn damaged(why: impl std::fmt::Display) -> Error {
    invalid!("the AKS2 archive is damaged: {why}")
}

pub(super) fn rewrite(input: &[u8], scope: &mut Scope) -> Result<Option<Vec<u8>>> {
    let old = Aks2::parse(input, Some(scope))?;
    let name = |image: &Aks2Image| old.plain[image.name.clone()].split(|&b| b == 0).next();
    let Some(results) = scope.each(
        &old.images,
        |image| Part::new(name(image).unwrap_or_default(), image.bytes.len()),
        |image, scope, _| rewrite_member(old.bytes(image), scope),
    ) else {
        return Ok(None);
    };
    let meant = old
        .images
        .iter()
        .zip(&results)
        .map(|(image, new)| (image, new.as_deref().unwrap_or(old.bytes(image))));
    let plain = old.with_images(meant.clone().collect())?;
    let stream = Codec::Xz
        .pack(&input[HEADER_SIZE..], &plain)
        .map_err(unreadable)?;
    let mut output = [&input[..HEADER_SIZE], &stream].concat();
    put(&mut output, 4, 4, plain.len());

    let new = Aks2::parse(&output, None).map_err(unreadable)?;
    confirm(
        meant
            .map(|pair| pair.1)
            .eq(new.images.iter().map(|image| new.bytes(image))),
        "the AKS2 archive holds the images that were meant",
    )?;
    Ok(Some(output))
}

impl Aks2 {
    /// Counts what it declares against the limit of `scope`.
    fn parse(bytes: &[u8], scope: Option<&Scope>) -> Result<Self> {
        let field = |at| integer(bytes, at, 4).ok_or_else(|| damaged("it is truncated"));
        let (size, count, directory_size) = (field(4)?, field(8)?, field(12)?);
        if let Some(scope) = scope {
            scope.admit(size)?;
            scope.admit_parts(count)?;
        }
        let mut plain = Vec::new();
        make_room(&mut plain, size + 1)?;
        Codec::Xz
            .expand(&bytes[HEADER_SIZE..], size, &mut plain)
            .map_err(damaged)?;
        let mut record = 0;
        let images = (0..count).map(|_| {
            let directory = plain.get(..directory_size)?;
            let field = |at| integer(directory, record + at, 4);
            let image = Aks2Image {
                record,
                name: span(directory, record + RECORD_SIZE, field(16)?)?,
                bytes: span(&plain, directory_size + field(8)?, field(12)?)?,
            };
            record = image.name.end;
            Some(image)
        });
        let images: Vec<_> = images
            .collect::<Option<_>>()
            .ok_or_else(|| damaged("its directory leads outside the data"))?;
        if any_overlap(images.iter().map(|image| image.bytes.clone())) {
            return Err(damaged("its images overlap"));
        }
        Ok(Self {
            plain,
            directory_size,
            images,
        })
    }

    fn bytes(&self, image: &Aks2Image) -> &[u8] {
        &self.plain[image.bytes.clone()]
    }

    /// The directory and the images, with these bytes for each image.
    fn with_images(&self, mut images: Vec<(&Aks2Image, &[u8])>) -> Result<Vec<u8>> {
        images.sort_by_key(|(image, _)| image.bytes.start);
        let mut splices = Splices::default();
        for (image, new) in images.iter().filter(|(_, new)| !new.is_empty()) {
            splices.replace(image.bytes.clone(), *new);
        }
        let mut plain = splices.apply(&self.plain)?;
        if u32::try_from(plain.len()).is_err() {
            return Err(refused!(
                "the AKS2 archive outgrows the 4 GiB of its format"
            ));
        }
        for (image, new) in images {
            let offset = splices.new_offset(image.bytes.start) - self.directory_size;
            put(&mut plain, image.record + 8, 4, offset);
            put(&mut plain, image.record + 12, 4, new.len());
        }
        Ok(plain)
    }
}
