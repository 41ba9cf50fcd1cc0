//! A kernel calls a function of another object, whose code the rewrite has moved.

use super::compiled::records_and_checksums;
use super::gpu::{Gpu, Verdict};
use super::host::{I32, I64};
use super::{A0, check_together, opencl, rewritten};
use crate::machine::{Grid, Image};
use crate::support::section;

fn exported_callback(gpu: &mut Gpu) -> Result<u64, String> {
    let slot = gpu.output(I64, [0.]).address;
    gpu.launch("export_callback", Grid::new([1, 1], 1), &[slot])?;
    Ok(gpu.download(slot, I64, 1).values[0] as u64)
}

fn calls_back(gpu: &mut Gpu) -> Verdict {
    let (records, checksums) = records_and_checksums();
    let y = gpu.output(I32, checksums);
    let arguments = [gpu.upload(&records), y.address, exported_callback(gpu)?];
    gpu.launch("for_each_record", Grid::new([1, 1], 128), &arguments)?;
    gpu.expect(&y)
}

#[test]
fn through_a_thunk() {
    let library = opencl(include_str!("sources/library.cl"), &["-O3"]);
    let client = opencl(include_str!("sources/client.cl"), &["-O3"]);
    check_together(&[&library, &client], &["R4"], calls_back);

    let library = [rewritten(&library)];
    let callback = exported_callback(&mut Gpu::new(A0, &library)).unwrap() - Image::BASE;
    let (start, thunks) = section(&library[0], ".text.thunks").unwrap();
    assert!((start..start + thunks.len() as u64).contains(&callback));
}
